{{- $deployment := .Files.Get "generated/deployment.yaml" | fromYaml }}
{{- $pod := $deployment.spec.template.spec }}
{{- $manager := first $pod.containers }}
{{- $args := $manager.args }}
{{- with .Values.retention }}
{{- $args = append $args (print "--retention=" .) }}
{{- end }}
{{- with .Values.ingress.host }}
{{- $args = append $args (print "--external-url=https://" .) }}
{{- end }}
{{- $_ := mergeOverwrite $pod (deepCopy .Values.pod) }}
{{- $_ := set $manager "volumeMounts" .Values.volumeMounts }}
{{- if .Values.certManager }}
{{- $args = append $args "--webhook-cert-dir=/etc/holdpoint/webhook" }}
{{- $_ := set $pod "volumes" (append ($pod.volumes | default list) (dict "name" "webhook" "secret" (dict "secretName" "holdpoint-webhook"))) }}
{{- $_ := set $manager "volumeMounts" (append .Values.volumeMounts (dict "name" "webhook" "mountPath" "/etc/holdpoint/webhook" "readOnly" true)) }}
{{- end }}
{{- with .Values.imagePullSecrets }}
{{- $_ := set $pod "imagePullSecrets" . }}
{{- end }}
{{- $_ := set $manager "image" (required "set image to the one that `make image` has pushed" .Values.image) }}
{{- $_ := set $manager "args" (concat $args .Values.args) }}
{{- $_ := set $manager "env" (concat $manager.env .Values.env) }}
{{- $_ := mergeOverwrite $manager.resources .Values.resources }}
{{- $_ := set $deployment.spec "replicas" .Values.replicas }}
{{ toYaml $deployment }}
