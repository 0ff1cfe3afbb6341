# The image that `make image` has pushed to a registry of yours.
image: ""
# Such as [{name: registry-login}].
imagePullSecrets: []
replicas: 2
# RollingUpdate or Recreate. When empty, the chart rolls if the running managers can run beside the new ones.
# It recreates if they cannot, or if it cannot see the cluster, as under Argo CD.
strategy: ""
# How long finished runs and requests are kept, such as 720h. When empty, for ever.
retention: ""
# More of the manager's flags, such as --oidc-issuer-url=...
args: []
# More variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: []
# These are merged into the pod's spec and the container's resources.
pod: {}
resources: {}
# For files that flags name, such as --oidc-client-secret-file. Their volumes go in pod.volumes.
volumeMounts: []

ingress:
  # With a host, the console and the API are served there. That takes tlsSecret.
  host: ""
  tlsSecret: ""
  className: ""
  annotations: {}

# The pods' port for admission; 9443 when empty. A private GKE cluster needs 10250, or a firewall rule.
webhookPort:
# Have cert-manager make the webhook's certificate, in place of the manager.
certManager: false
# A PodMonitor and alert rules for the Prometheus Operator, and a dashboard for Grafana's sidecar.
monitoring: false
