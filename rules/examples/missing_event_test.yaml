rule_files: [missing_event.yaml]
tests:
  - name: fires after an hour without the event, whatever else arrives
    checks:
      - measures: {event: glide.heartbeat, created: 3}
        pending: []
      - measures: {event: incident.updated, created: 200}
        times: 4
        pending: heartbeat_missing
      - measures: {event: incident.updated, created: 200}
        firing: heartbeat_missing
      - measures: {event: glide.heartbeat, created: 1}

  - name: a failed read is not taken for silence
    checks:
      - unreadable: true
        times: 8
        pending: []
