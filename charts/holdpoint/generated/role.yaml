---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdpoint-manager
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - namespaces
  - pods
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
  - admissionregistration.k8s.io
  resourceNames:
  - holdpoint
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
  - list
  - update
  - watch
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
  - batch
  resources:
  - jobs
  verbs:
  - create
  - get
  - list
  - patch
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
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
  - runjournals
  - toolapprovals
  - toolquestions
  verbs:
  - create
  - delete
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
  - ""
  resourceNames:
  - holdpoint-webhook-certificates
  resources:
  - secrets
  verbs:
  - update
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
