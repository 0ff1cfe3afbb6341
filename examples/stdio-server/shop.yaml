# A stdio MCP server in a pod, behind `holdpoint bridge`. It needs a Secret with a long random token:
#   kubectl create secret generic shop --from-literal "token=Bearer $(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
      - name: bridge
        image: holdpoint:dev
        args: [bridge, --copy-to, /bridge/holdpoint]
        volumeMounts: [{name: bridge, mountPath: /bridge}]
        securityContext: &restricted
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
      containers:
      - name: server
        # The server's own image, and after -- its own command.
        image: holdpoint-examples:dev
        command: [/bridge/holdpoint, bridge, --listen, ":8080", --token-file, /token/token, --, /shop, --stdio]
        readinessProbe:
          httpGet: {path: /healthz, port: 8080}
          periodSeconds: 2
        volumeMounts: [{name: bridge, mountPath: /bridge}, {name: token, mountPath: /token}]
        securityContext: *restricted
      volumes:
      - {name: bridge, emptyDir: {}}
      - {name: token, secret: {secretName: shop}}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports: [{port: 8080}]
---
# Only the manager may reach it. The token does the same where the network does not enforce this.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shop
spec:
  podSelector:
    matchLabels: {app: shop}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 8080}]
    from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: holdpoint-system}
      podSelector:
        matchLabels: {app.kubernetes.io/name: holdpoint}
---
apiVersion: holdpoint.dev/v1alpha1
kind: ToolServer
metadata:
  name: shop
spec:
  # The manager is in another namespace, so the name has this one's.
  mcp: {url: "http://shop.default:8080/mcp"}
  headers:
  - {name: Authorization, secretKeyRef: {name: shop, key: token}}
  rules:
  - {tools: [get_order], effect: Read}
  - {tools: [issue_refund], when: args.amount > 100, approval: Requester}
