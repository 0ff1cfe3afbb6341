---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdpoint-manager
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - get
- apiGroups:
  - holdpoint.dev
  resources:
  - agentruns
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - holdpoint.dev
  resources:
  - agentruns/status
  verbs:
  - update
- apiGroups:
  - holdpoint.dev
  resources:
  - agents
  - approvalchannels
  - approvalpolicies
  - clusterapprovalpolicies
  - toolservers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - holdpoint.dev
  resources:
  - agents/status
  - approvalchannels/status
  - approvalpolicies/status
  - clusterapprovalpolicies/status
  - toolservers/status
  verbs:
  - patch
- apiGroups:
  - holdpoint.dev
  resources:
  - agentsessions
  verbs:
  - create
  - delete
  - get
  - list
  - watch
- apiGroups:
  - holdpoint.dev
  resources:
  - runjournals
  verbs:
  - create
  - get
- apiGroups:
  - holdpoint.dev
  resources:
  - toolapprovals
  - toolquestions
  verbs:
  - create
  - get
  - list
  - watch
- apiGroups:
  - holdpoint.dev
  resources:
  - toolapprovals/status
  - toolquestions/status
  verbs:
  - patch
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdpoint-manager
  namespace: holdpoint-system
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - holdpoint-manager
  resources:
  - leases
  verbs:
  - get
  - update
