# Reads everything in a namespace, transcripts and arguments included.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdpoint-viewer
rules:
- apiGroups: [holdpoint.dev]
  resources: [agents, toolservers, approvalpolicies, agentruns, agentsessions, runjournals, toolapprovals, toolquestions]
  verbs: [get, list, watch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [get, list, watch]
# In a RoleBinding this covers that one namespace, whose labels cluster policies select by.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
---
# Also starts and stops runs, and decides what a rule lets them decide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdpoint-user
rules:
- apiGroups: [holdpoint.dev]
  resources: [agents, toolservers, approvalpolicies, agentruns, agentsessions, runjournals, toolapprovals, toolquestions]
  verbs: [get, list, watch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [get, list, watch]
# In a RoleBinding this covers that one namespace, whose labels cluster policies select by.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
- apiGroups: [holdpoint.dev]
  resources: [agents]
  verbs: [use]
- apiGroups: [holdpoint.dev]
  resources: [agentruns, agentsessions]
  verbs: [create, update, patch, delete]
- apiGroups: [holdpoint.dev]
  resources: [toolapprovals, toolquestions]
  verbs: [create, patch]
- apiGroups: [holdpoint.dev]
  resources: [toolapprovals/status, toolquestions/status]
  verbs: [get, update, patch]
- apiGroups: [holdpoint.dev]
  resources: [tools]
  verbs: [approve]
---
# Also writes Agents, ToolServers and ApprovalPolicies, and deletes records.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdpoint-admin
rules:
- apiGroups: [holdpoint.dev]
  resources: [agents, toolservers, approvalpolicies, agentruns, agentsessions, runjournals, toolapprovals, toolquestions]
  verbs: [get, list, watch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [get, list, watch]
# In a RoleBinding this covers that one namespace, whose labels cluster policies select by.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
- apiGroups: [holdpoint.dev]
  resources: [agents]
  verbs: [use]
- apiGroups: [holdpoint.dev]
  resources: [agentruns, agentsessions]
  verbs: [create, update, patch, delete]
- apiGroups: [holdpoint.dev]
  resources: [toolapprovals, toolquestions]
  verbs: [create, patch]
- apiGroups: [holdpoint.dev]
  resources: [toolapprovals/status, toolquestions/status]
  verbs: [get, update, patch]
- apiGroups: [holdpoint.dev]
  resources: [tools]
  verbs: [approve]
- apiGroups: [holdpoint.dev]
  resources: [agents, toolservers, approvalpolicies]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [holdpoint.dev]
  resources: [agentruns, agentsessions, toolapprovals, toolquestions]
  verbs: [update, delete, deletecollection]
---
# For a program's own token: it can ask, and can never decide.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdpoint-agent
rules:
- apiGroups: [holdpoint.dev]
  resources: [agents]
  verbs: [use]
- apiGroups: [holdpoint.dev]
  resources: [agentruns, agentsessions, toolapprovals, toolquestions]
  verbs: [create, get, list, watch]
- apiGroups: [holdpoint.dev]
  resources: [agents, runjournals]
  verbs: [get, list, watch]
---
# Bind with a ClusterRoleBinding: `holdpoint tools AGENT` and `policy explain` read cluster policies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdpoint-policy-reader
rules:
- apiGroups: [holdpoint.dev]
  resources: [clusterapprovalpolicies]
  verbs: [get, list, watch]
---
# Calls tools directly, with no approval. Only Deny rules hold it back, so give it to few.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdpoint-tool-runner
rules:
- apiGroups: [holdpoint.dev]
  resources: [agents, toolservers]
  verbs: [get, list]
- apiGroups: [holdpoint.dev]
  resources: [tools]
  verbs: [run]
