# An event that should keep coming has stopped. Put in your own event's exact name, and make `for`
# longer than its longest normal gap. Some instances do not queue the platform's heartbeat at all.
rules:
  - name: heartbeat_missing
    by: []  # by queue, it would fire for each queue that never gets this event
    match: {event: glide.heartbeat}
    when: created == 0
    for: 1h
    summary: No glide.heartbeat event has been created on {{ sn_instance }} for over an hour
