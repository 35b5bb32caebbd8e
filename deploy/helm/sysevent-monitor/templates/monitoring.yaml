{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "monitor.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "monitor.selector" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- /* Narrowed to this release, so that another one's targets cannot hide that these are gone. */}}
{{- $job := `job="sysevent-monitor"` }}
{{- $ours := printf "%s, namespace=%q, service=%q" $job .Release.Namespace (include "monitor.name" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "monitor.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/rules.yml" | replace $job $ours | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "monitor.metadata" (list . "-dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  sysevent-monitor.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
