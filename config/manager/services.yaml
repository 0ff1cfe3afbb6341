# The console, the API, the gateway and channels' replies. It is reached only from inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: holdpoint
  namespace: holdpoint-system
spec:
  selector: {app.kubernetes.io/name: holdpoint}
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: holdpoint-webhook
  namespace: holdpoint-system
spec:
  selector: {app.kubernetes.io/name: holdpoint}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: holdpoint-manager
  namespace: holdpoint-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: holdpoint}
