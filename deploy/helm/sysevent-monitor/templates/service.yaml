apiVersion: v1
kind: Service
metadata:
  {{- include "monitor.metadata" (list . "" dict) | nindent 2 }}
spec:
  selector:
    {{- include "monitor.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9863, targetPort: http}
