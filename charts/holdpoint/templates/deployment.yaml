{{- /* A key that is left empty takes away its default in values.yaml, so each has one here too. */}}
{{- $deployment := .Files.Get "generated/deployment.yaml" | fromYaml }}
{{- $pod := $deployment.spec.template.spec }}
{{- $manager := first $pod.containers }}
{{- $args := $manager.args }}
{{- $mounts := .Values.volumeMounts | default list }}
{{- with .Values.retention }}
{{- if not (regexMatch "^([0-9]+[hms])+$" .) }}
{{- fail "retention is in h, m or s, and a day is 24h; for 30 days, write 720h" }}
{{- end }}
{{- $args = append $args (print "--retention=" .) }}
{{- end }}
{{- with (.Values.ingress).host }}
{{- if regexMatch "[/:]" . }}
{{- fail "ingress.host is a name alone, such as holdpoint.example.com, with no https://, port or path" }}
{{- end }}
{{- $args = append $args (print "--external-url=https://" .) }}
{{- end }}
{{- with .Values.webhookPort }}
{{- $args = append $args (print "--webhook-address=:" (int .)) }}
{{- range $manager.ports }}
{{- if eq .name "webhook" }}
{{- $_ := set . "containerPort" (int $.Values.webhookPort) }}
{{- end }}
{{- end }}
{{- end }}
{{- $_ := mergeOverwrite $pod (deepCopy (.Values.pod | default dict)) }}
{{- $_ := set $manager "volumeMounts" $mounts }}
{{- if .Values.certManager }}
{{- $args = append $args "--webhook-cert-dir=/etc/holdpoint/webhook" }}
{{- $_ := set $pod "volumes" (append ($pod.volumes | default list) (dict "name" "webhook" "secret" (dict "secretName" "holdpoint-webhook"))) }}
{{- $_ := set $manager "volumeMounts" (append $mounts (dict "name" "webhook" "mountPath" "/etc/holdpoint/webhook" "readOnly" true)) }}
{{- end }}
{{- with .Values.imagePullSecrets }}
{{- $_ := set $pod "imagePullSecrets" . }}
{{- end }}
{{- $_ := set $manager "image" (required "set image to the one that `make image` has pushed" .Values.image) }}
{{- $_ := set $manager "args" (concat $args (.Values.args | default list)) }}
{{- $_ := set $manager "env" (concat $manager.env (.Values.env | default list)) }}
{{- $_ := mergeOverwrite $manager.resources (.Values.resources | default dict) }}
{{- $_ := set $deployment.spec "replicas" (.Values.replicas | default $deployment.spec.replicas) }}
{{- /* Replicas are replaced one at a time only if the running managers are known to claim calls as the new ones do. */}}
{{- $strategy := .Values.strategy }}
{{- if not $strategy }}
{{- $seesCluster := lookup "v1" "Namespace" "" "kube-system" | empty | not }}
{{- $running := lookup "apps/v1" "Deployment" $deployment.metadata.namespace $deployment.metadata.name | default $deployment }}
{{- $annotation := "holdpoint.dev/claim-protocol" }}
{{- $compatible := eq (dig "metadata" "annotations" $annotation "" $running) (get $deployment.metadata.annotations $annotation) }}
{{- $strategy = and $seesCluster $compatible | ternary "RollingUpdate" "Recreate" }}
{{- end }}
{{- if eq $strategy "Recreate" }}
{{- $_ := set $deployment.spec "strategy" (dict "type" "Recreate") }}
{{- end }}
{{ toYaml $deployment }}
