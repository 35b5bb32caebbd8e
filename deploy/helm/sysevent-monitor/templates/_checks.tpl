{{/* What the schema cannot say, or cannot say with a mend. */}}
{{- define "monitor.check" -}}
{{- if not .Values.image.repository -}}
  {{- fail "No image is published. Build the Dockerfile, push it to your registry and set image.repository." -}}
{{- end -}}
{{- if and (gt (int .Values.replicas) 1) (not .Values.postgresql.urlKey) -}}
  {{- fail "Several replicas cannot share SQLite. Set postgresql.urlKey, or replicas to 1." -}}
{{- end -}}
{{- if and .Values.postgresql.urlKey (not .Values.existingSecret) -}}
  {{- fail "postgresql.urlKey is a key of existingSecret, which is not set." -}}
{{- end -}}
{{- if not (or .Values.config.instances .Values.existingEnvSecret) -}}
  {{- fail "There is nothing to watch. Set config.instances." -}}
{{- end -}}
{{- if and .Values.prometheusRule.enabled (not .Values.serviceMonitor.enabled) -}}
  {{- fail "prometheusRule needs serviceMonitor.enabled, or it would fire for want of a target." -}}
{{- end -}}
{{- $instead := dict "database" "Use postgresql.urlKey." "database_file" "Use postgresql.urlKey." "listen" "Remove it." "rules" "Use the value `rules`." "templates" "Use the value `templates`." -}}
{{- range $key, $mend := $instead -}}
  {{- if hasKey $.Values.config $key -}}
    {{- fail (printf "The chart sets config.%s. %s" $key $mend) -}}
  {{- end -}}
{{- end -}}
{{- include "monitor.refuseSecrets" (list "config" .Values.config) -}}
{{- end -}}

{{/* Takes a path and the section there. A chat or webhook address is itself a secret, as is any with a login. */}}
{{- define "monitor.refuseSecrets" -}}
{{- $path := index . 0 -}}
{{- $section := index . 1 -}}
{{- $secrets := list "client_secret" "heartbeat_url" "key" "password" "refresh_token" "routing_key" "secret" "web_password" -}}
{{- if has (get $section "type" | toString | lower) (list "slack" "teams" "webhook") -}}
  {{- $secrets = append $secrets "url" -}}
{{- end -}}
{{- range $key, $value := $section -}}
  {{- $isHeader := and (hasSuffix ".headers" $path) (not (hasSuffix "_file" $key)) -}}
  {{- if kindIs "map" $value -}}
    {{- include "monitor.refuseSecrets" (list (printf "%s.%s" $path $key) $value) -}}
  {{- else if and $value (or $isHeader (has (lower $key | replace "-" "_") $secrets) (regexMatch "://[^/ ]*@" (toString $value))) -}}
    {{- fail (printf "%s.%s is a secret, and would go in a ConfigMap. Put it in existingSecret, and write %s_file: /run/secrets/sysevent-monitor/KEY." $path $key $key) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
