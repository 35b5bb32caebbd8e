# The schedulers are behind: jobs are ready (state 0) long after they were due.
# The account needs to read sys_trigger. A row for ALL NODES or the like is only a template for jobs.
rules:
  - name: jobs_overdue
    table: sys_trigger
    query: state=0^next_action<javascript:gs.minutesAgoStart(15)^system_idNOT LIKENODES^ORsystem_idISEMPTY
    time_field: next_action
    when: count >= 5
    for: 15m
    summary: "{{ count | number }} scheduled jobs are overdue, the worst by {{ oldest }}"
