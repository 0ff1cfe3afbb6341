apiVersion: v1
kind: Pod
metadata: {name: model, labels: {app: model}}
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: model
    image: holdpoint-e2e-model:dev
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: model}
spec: {selector: {app: model}, ports: [{port: 8080}]}
---
apiVersion: holdpoint.dev/v1alpha1
kind: Agent
metadata: {name: support}
spec:
  model: {baseURL: "http://model.default:8080/v1", name: scripted}
  toolServerRefs: [{name: shop}]
  questions: {}
  rules: [{tools: [shop.send_replacement], expiresAfter: 2s}]
