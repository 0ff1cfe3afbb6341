{{- if .Values.certManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: holdpoint-webhook, namespace: holdpoint-system}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: holdpoint-webhook, namespace: holdpoint-system}
spec:
  secretName: holdpoint-webhook
  dnsNames: [holdpoint-webhook.holdpoint-system.svc]
  issuerRef: {name: holdpoint-webhook}
{{- end }}
