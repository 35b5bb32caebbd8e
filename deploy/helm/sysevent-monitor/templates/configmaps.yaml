{{- $database := dict "database" "/var/lib/sysevent-monitor/monitor.db" }}
{{- with .Values.postgresql.urlKey }}
{{- $database = dict "database_file" (printf "/run/secrets/sysevent-monitor/%s" .) }}
{{- end }}
{{- $folders := dict "rules" (list "/etc/sysevent-monitor/rules") "templates" "/etc/sysevent-monitor/templates" }}
{{- $config := dict "monitor.yaml" (merge $database $folders .Values.config | toYaml) }}
{{- /* One for each folder, even if empty, so that adding a file does not change the pod. */}}
{{- range $name, $files := dict "config" $config "rules" .Values.rules "templates" .Values.templates }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "monitor.metadata" (list $ (printf "-%s" $name) dict) | nindent 2 }}
data:
  {{- range $file, $text := $files }}
  {{ quote $file }}: {{ toJson $text }}
  {{- else }} {}
  {{- end }}
{{- end }}
