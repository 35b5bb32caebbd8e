# Your own rules. The built-in ones are in force already: see `sysevent-monitor rules list`.
# After a change, run `sysevent-monitor rules lint`.

rules:
  # A built-in rule's name changes only the keys that you give.
  # - name: queue_delayed
  #   exclude: {queue: text_index}

  # - name: incident_mail_late
  #   severity: critical
  #   match: {event: "incident.*"}
  #   when: oldest_wait > 3m and backlog >= 5
