{{- with .Values.ingress }}
{{- if .host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: holdpoint
  namespace: holdpoint-system
  annotations: {{ merge (dict "kubernetes.io/ingress.allow-http" "false" "traefik.ingress.kubernetes.io/router.tls" "true") (.annotations | default dict) | toJson }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
  - hosts: [{{ quote .host }}]
    secretName: {{ required "requests carry tokens, so an ingress needs ingress.tlsSecret" .tlsSecret | quote }}
  rules:
  - host: {{ quote .host }}
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: holdpoint, port: {name: http}}}}
{{- end }}
{{- end }}
