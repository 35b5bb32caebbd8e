# Incident notifications are sent from incident.* events, and people notice within minutes.
rules:
  - name: incident_mail_late
    severity: critical
    match: {event: "incident.*"}
    when: oldest_wait > 3m and backlog >= 5
    clear_when: oldest_wait < 1m
    summary: >-
      Incident mail is late: {{ backlog | number }} incident events are in queue {{ queue }},
      the oldest waiting for {{ oldest_wait }}
