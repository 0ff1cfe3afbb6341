# The manager's identity. Its rules, in role.yaml, are generated from the code that needs them.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdpoint-manager
  namespace: holdpoint-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdpoint-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: holdpoint-manager}
subjects:
- {kind: ServiceAccount, name: holdpoint-manager, namespace: holdpoint-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdpoint-manager
  namespace: holdpoint-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: holdpoint-manager}
subjects:
- {kind: ServiceAccount, name: holdpoint-manager, namespace: holdpoint-system}
