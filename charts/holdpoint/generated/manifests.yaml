---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: holdpoint
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: holdpoint-webhook
      namespace: holdpoint-system
      path: /create
  failurePolicy: Fail
  name: create.holdpoint.dev
  rules:
  - apiGroups:
    - holdpoint.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - agentruns
    - agentsessions
    - toolapprovals
    - toolquestions
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: holdpoint-webhook
      namespace: holdpoint-system
      path: /decide
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != 'system:serviceaccount:holdpoint-system:holdpoint-manager'
      || oldObject.status.phase != 'Approved' || object.status.exists(key, key !=
      'execution' && (!(key in oldObject.status) || object.status[key] != oldObject.status[key]))
      || oldObject.status.exists(key, !(key in object.status))
    name: not-only-an-execution
  name: decide.holdpoint.dev
  rules:
  - apiGroups:
    - holdpoint.dev
    apiVersions:
    - v1alpha1
    operations:
    - UPDATE
    resources:
    - toolapprovals/status
    - toolquestions/status
  sideEffects: None
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: holdpoint
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: holdpoint-webhook
      namespace: holdpoint-system
      path: /author
  failurePolicy: Fail
  name: author.holdpoint.dev
  rules:
  - apiGroups:
    - holdpoint.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - agents
    - approvalchannels
    - toolservers
    - approvalpolicies
    - clusterapprovalpolicies
  sideEffects: None
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: holdpoint-webhook
      namespace: holdpoint-system
      path: /manager-only
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username != 'system:serviceaccount:holdpoint-system:holdpoint-manager'
    name: not-the-manager
  - expression: request.operation == 'CREATE' || request.resource.resource != 'runjournals'
    name: not-a-journals-metadata
  name: manager-only.holdpoint.dev
  rules:
  - apiGroups:
    - holdpoint.dev
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    - UPDATE
    resources:
    - runjournals
    - agentruns/status
    - agents/status
    - approvalchannels/status
    - toolservers/status
    - approvalpolicies/status
    - clusterapprovalpolicies/status
  sideEffects: None
