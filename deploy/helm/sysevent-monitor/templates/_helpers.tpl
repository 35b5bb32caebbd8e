{{- define "monitor.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "monitor.selector" -}}
app.kubernetes.io/name: sysevent-monitor
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "monitor.labels" -}}
{{ include "monitor.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes the root, a suffix for the name, and more labels. */}}
{{- define "monitor.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "monitor.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "monitor.labels" $root | fromYaml) (index . 2) | toYaml | nindent 2 }}
{{- end -}}
