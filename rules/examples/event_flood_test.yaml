rule_files: [event_flood.yaml]
tests:
  - name: fires for the one event that floods, until it has halved
    checks:
      - measures:
          - {event: cmdb.rollup, created: 10000}
          - {event: incident.updated, created: 9000}
      - measures:
          - {event: cmdb.rollup, created: 10001}
          - {event: incident.updated, created: 9000}
        firing:
          rule: event_flood
          labels: {event: cmdb.rollup}
          summary: "Event cmdb.rollup floods queue default: 10,001 created in the last 15m"
      - measures: {event: cmdb.rollup, created: 5000}
        firing: event_flood
      - measures: {event: cmdb.rollup, created: 4999}
