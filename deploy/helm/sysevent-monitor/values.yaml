image:
  # Required. No image is published: build the repository's Dockerfile and push it to your registry.
  repository: ""
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# monitor.yaml, without `database`, `listen`, `rules` and `templates`, which the chart sets.
# It goes in a ConfigMap, so it may hold no secret.
config: {}
#  instances:
#    prod:
#      url: https://acme.service-now.com
#      auth: {username: monitor, password_file: /run/secrets/sysevent-monitor/prod}
#  web_password_file: /run/secrets/sysevent-monitor/web

# Rule files and templates, by file name, as text. Like `config`, they are reloaded without a restart.
rules: {}
#  mine.yaml: |
#    rules:
#      - {name: big_backlog, when: backlog > 5000}
templates: {}

# A Secret in the release's namespace. Each key is a file in /run/secrets/sysevent-monitor,
# which is reloaded when it changes.
existingSecret: ""
# A Secret whose keys are variables, such as SYSEVENT_INSTANCES__PROD__AUTH__PASSWORD. A change needs a restart.
existingEnvSecret: ""

replicas: 1 # more need PostgreSQL

postgresql:
  # The key of `existingSecret` that holds postgresql://USER:PASSWORD@HOST/NAME. Without it, SQLite is used.
  urlKey: ""

# SQLite's volume. It is kept when the release is uninstalled. Use block storage: SQLite is not safe on NFS.
persistence:
  size: 2Gi
  storageClass: "" # default: the cluster's
  existingClaim: ""

log:
  format: json
  level: info

# The request covers fifty quiet instances; the limit leaves room for timelines and many event names.
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 384Mi}

# Where the cluster picks the user, as OpenShift does, set the three numbers to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects on.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule: # needs the ServiceMonitor, whose target labels it selects on
  enabled: false
  labels: {}

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
