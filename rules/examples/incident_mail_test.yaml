rule_files: [incident_mail.yaml]
tests:
  - name: adds up the incident events, and no others
    checks:
      - measures:
          - {event: incident.assigned, backlog: 4, oldest_wait: 4m}
          - {event: cmdb.rollup, backlog: 500, oldest_wait: 4m}
      - measures: {event: incident.assigned, backlog: 5, oldest_wait: 3m}
      - measures:
          - {event: incident.assigned, backlog: 4, oldest_wait: 4m}
          - {event: incident.commented, backlog: 1, oldest_wait: 10s}
        firing:
          rule: incident_mail_late
          summary: "Incident mail is late: 5 incident events are in queue default, the oldest waiting for 4m"
      - measures: {event: incident.assigned, backlog: 1, oldest_wait: 1m}
        firing: incident_mail_late
      - measures: {event: incident.assigned, backlog: 1, oldest_wait: 59s}
