{{- include "monitor.check" . }}
{{- $name := include "monitor.name" . }}
{{- $sqlite := not .Values.postgresql.urlKey }}
{{- $folders := list "config" "rules" "templates" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "monitor.metadata" (list . "" dict) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $sqlite }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "monitor.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "monitor.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      # The links to a Service named sysevent-* would start with SYSEVENT_, as settings do.
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not $sqlite }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "monitor.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: monitor
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          env:
            - {name: SYSEVENT_CONFIG, value: /etc/sysevent-monitor/config/monitor.yaml}
            - {name: SYSEVENT_LISTEN, value: "0.0.0.0:9863"}
            - {name: SYSEVENT_LOG_FORMAT, value: {{ .Values.log.format }}}
            - {name: SYSEVENT_LOG_LEVEL, value: {{ .Values.log.level }}}
          {{- with .Values.existingEnvSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 9863}
          # Ten minutes, since a start checks a SQLite file for damage and may migrate the database.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # No subPath: the kubelet never updates such a mount.
          volumeMounts:
            {{- range $folders }}
            - {name: {{ . }}, mountPath: /etc/sysevent-monitor/{{ . }}, readOnly: true}
            {{- end }}
            {{- if .Values.existingSecret }}
            - {name: secrets, mountPath: /run/secrets/sysevent-monitor, readOnly: true}
            {{- end }}
            - {name: state, mountPath: /var/lib/sysevent-monitor}
      volumes:
        {{- range $folders }}
        - name: {{ . }}
          configMap: {name: {{ $name }}-{{ . }}}
        {{- end }}
        {{- with .Values.existingSecret }}
        - name: secrets
          secret: {secretName: {{ quote . }}, defaultMode: 288} # 0440
        {{- end }}
        - name: state
          {{- if $sqlite }}
          persistentVolumeClaim: {claimName: {{ .Values.persistence.existingClaim | default $name | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
