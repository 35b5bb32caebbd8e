# Flows start and resume through queues of their own, where a short wait already shows to users.
rules:
  - name: flows_delayed
    by: []  # one alert for all of the flow engine's queues
    match: {queue: "flow_engine*"}
    when: oldest_wait > 2m
    for: 15m
    summary: Flows wait up to {{ oldest_wait }} to start or resume (backlog {{ backlog | number }})
