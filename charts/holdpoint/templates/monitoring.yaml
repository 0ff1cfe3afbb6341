{{- if .Values.monitoring }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: holdpoint, namespace: holdpoint-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: holdpoint}
  # Or the label namespace, which is a request's, would become the manager's.
  podMetricsEndpoints: [{port: metrics, honorLabels: true}]
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: holdpoint, namespace: holdpoint-system}
spec: {{ .Files.Get "generated/alerts.yaml" | fromYaml | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: holdpoint-dashboard
  namespace: holdpoint-system
  labels: {grafana_dashboard: "1"}
data:
  holdpoint.json: {{ .Files.Get "generated/dashboard.json" | toJson }}
{{- end }}
