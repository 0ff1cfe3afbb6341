# A support bot whose customers confirm their own refunds. It goes with the example shop.
apiVersion: holdpoint.dev/v1alpha1
kind: ApprovalChannel
metadata:
  name: support-chat
spec:
  webhook:
    url: http://support-bot.default:8080/events
    signingSecretRef: {name: support-chat, key: events}
    replySecretRef: {name: support-chat, key: replies}
    capabilities: [Text]
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: default}
  identities:
    byID: {usernamePrefix: "customer:", groups: [customers]}
---
# A customer may decide on refunds. The shop's rule is Requester, so only on their own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: customer, namespace: default}
rules:
- {apiGroups: [holdpoint.dev], resources: [tools], resourceNames: [shop.issue_refund], verbs: [approve]}
- {apiGroups: [holdpoint.dev], resources: [toolapprovals/status, toolquestions/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: customers, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: customer}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: customers}]
---
# The bot starts runs in its customers' names. RBAC has no prefixes, so it could name anyone; it can decide for nobody by that.
apiVersion: v1
kind: ServiceAccount
metadata: {name: support-bot, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: support-bot, namespace: default}
rules:
- {apiGroups: [holdpoint.dev], resources: [agents], resourceNames: [support], verbs: [use]}
- {apiGroups: [holdpoint.dev], resources: [agentruns], verbs: [create]}
- {apiGroups: [holdpoint.dev], resources: [users], verbs: [represent]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: support-bot, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: support-bot}
subjects: [{kind: ServiceAccount, name: support-bot, namespace: default}]
