apiVersion: apps/v1
kind: Deployment
metadata:
  name: holdpoint-manager
  namespace: holdpoint-system
  annotations:
    # Managers with different values do not see each other's claims, and must never run together.
    holdpoint.dev/claim-protocol: "2"
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: holdpoint}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: holdpoint}
    spec:
      serviceAccountName: holdpoint-manager
      enableServiceLinks: false
      # Five seconds to leave the Services, five to give up the lease, and 70 for calls in flight.
      terminationGracePeriodSeconds: 85
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: holdpoint}
      containers:
      - name: manager
        image: holdpoint:dev
        args: [manager, --peer-host=$(POD_IP), "--metrics-address=:9090"]
        env:
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        ports:
        - {name: http, containerPort: 8080}
        - {name: webhook, containerPort: 9443}
        - {name: metrics, containerPort: 9090}
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 2
          timeoutSeconds: 3
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 5
          failureThreshold: 6
        lifecycle:
          preStop: {sleep: {seconds: 5}}
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
