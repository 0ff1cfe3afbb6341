{{- /* Everything under generated/ is a copy of config/, which `make generate` makes. */}}
{{- if ne .Release.Namespace "holdpoint-system" }}
{{- fail "Holdpoint lives in holdpoint-system; add --namespace holdpoint-system --create-namespace" }}
{{- end }}
{{- range $path, $_ := .Files.Glob "generated/holdpoint.dev_*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
---
{{ toYaml $crd }}
{{- end }}
{{- range list "manager" "role" "user_roles" "services" }}
---
{{ $.Files.Get (printf "generated/%s.yaml" .) }}
{{- end }}
{{- range .Files.Get "generated/manifests.yaml" | splitList "---\n" | compact }}
{{- $webhooks := fromYaml . }}
{{- /* Without this, AKS exempts some namespaces from the webhooks. */}}
{{- $_ := set $webhooks.metadata "annotations" (dict "admissions.enforcer/disabled" "true") }}
{{- if $.Values.certManager }}
{{- $_ := set $webhooks.metadata.annotations "cert-manager.io/inject-ca-from" "holdpoint-system/holdpoint-webhook" }}
{{- end }}
---
{{ toYaml $webhooks }}
{{- end }}
