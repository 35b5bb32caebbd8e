# Each built-in rule, on both sides of each of its thresholds.
rule_files: [built_in.yaml]
tests:
  - name: a busy, healthy instance raises nothing
    checks:
      - measures: {backlog: 900, oldest_wait: 40s, created: 50000, finished: 50000, errors: 40, jobs: 2}
        times: 4
        pending: []

  - name: queue_stalled fires on a very long wait, even while events finish
    rules: queue_stalled
    checks:
      - measures: {backlog: 20063, oldest_wait: 30m, finished: 500}
      - measures: {backlog: 20063, oldest_wait: 30m 1s, finished: 500}
        firing:
          rule: queue_stalled
          labels: {queue: default, severity: critical}
          summary: "Queue default is stalled: the oldest event has waited 30m 1s (backlog 20,063)"
      - measures: {finished: 20063}

  - name: queue_stalled fires on a late event when no job works
    rules: queue_stalled
    checks:
      - measures: {backlog: 9, oldest_wait: 5m, finished: 1, jobs: 2, jobs_failing: 2}
      - measures: {backlog: 9, oldest_wait: 6m, finished: 1, jobs_failing: 2}
      - measures: {backlog: 9, oldest_wait: 6m, finished: 1, jobs: 2, jobs_failing: 2}
        firing: queue_stalled
      - measures: {backlog: 9, oldest_wait: 6m, finished: 1, jobs: 0, jobs_missing: 2}
        firing: queue_stalled

  - name: queue_stalled fires sooner when nothing finishes
    rules: queue_stalled
    checks:
      - measures: {backlog: 9, oldest_wait: 10m, idle_for: 5m 1s, finished: 1}
      - measures: {backlog: 9, oldest_wait: 10m 1s, idle_for: 5m, finished: 1}
      - measures: {backlog: 9, oldest_wait: 10m 1s, idle_for: 5m 1s, finished: 1}
        firing: queue_stalled
      - measures: {backlog: 9, oldest_wait: 25m}
        firing:
          rule: queue_stalled
          summary: >-
            Queue default is stalled: the oldest event has waited 25m (backlog 9)
            and nothing has finished for at least 15m

  - name: a slow batch is a delay, critical after 30 minutes, and no processor is down
    checks:
      - measures: {claimed: 40, oldest_claim: 14m, longest_wait: 15m, max_delay: 13m, late: 5}
      - measures: {claimed: 30, oldest_claim: 29m, longest_wait: 30m, max_delay: 28m, late: 9}
        pending: []
        firing:
          rule: queue_delayed
          summary: "Queue default is delayed: the oldest event has waited 30m (backlog 30)"
      - measures: {claimed: 20, oldest_claim: 44m, longest_wait: 45m, max_delay: 43m, late: 9}
        pending: []
        firing:
          - queue_delayed
          - rule: queue_stalled
            summary: "Queue default is stalled: the oldest event has waited 45m (backlog 20)"

  - name: an orphaned claim only warns, also beside other late events and once it is reprocessed
    checks:
      - measures: {claimed: 10, oldest_claim: 2h, finished: 500}
        pending: processor_down
      - measures: {claimed: 10, oldest_claim: 2h 15m, longest_wait: 20m, max_delay: 20m, late: 300}
        firing: [processor_down, queue_delayed]
      - measures: {max_delay: 2h 20m, late: 10, finished: 500}
        firing: queue_delayed

  - name: text_index is delayed, but never stalled
    checks:
      - measures: {queue: text_index, backlog: 90000, oldest_wait: 5h}
        firing: {rule: queue_delayed, labels: {queue: text_index}}

  - name: queue_delayed fires on a long wait
    checks:
      - measures: {backlog: 1, oldest_wait: 5m}
      - measures: {backlog: 1, oldest_wait: 5m 1s}
        firing:
          rule: queue_delayed
          summary: "Queue default is delayed: the oldest event has waited 5m 1s (backlog 1)"

  - name: queue_delayed fires on late events, though the queue has caught up
    checks:
      - measures: {late: 9}
      - measures: {late: 10}
        firing:
          rule: queue_delayed
          summary: "Queue default is delayed: 10 started late in the last 15m (backlog 0)"
      - measures: {late: 1200, backlog: 4, oldest_wait: 6m}
        firing:
          rule: queue_delayed
          summary: >-
            Queue default is delayed: the oldest event has waited 6m
            and 1,200 started late in the last 15m (backlog 4)

  - name: queue_delayed fires on a large backlog that is not a fresh burst
    checks:
      - measures: {backlog: 1000, oldest_wait: 61s}
      - measures: {backlog: 1001, oldest_wait: 60s}
      - measures: {backlog: 1001, oldest_wait: 61s}
        firing: queue_delayed

  - name: processor_down fires when a job has been failing for 15 minutes
    interval: 5m
    checks:
      - measures: {jobs: 2}
        pending: []
      - measures: {jobs: 2, jobs_failing: 1}
        times: 3
        pending: processor_down
      - measures: {jobs: 2, jobs_failing: 1}
        firing:
          rule: processor_down
          summary: "Queue default has a processor down: 1 of 2 jobs in error or overdue"
      - measures: {jobs: 2}

  - name: processor_down fires on a missing job, and holds while the jobs cannot be seen
    checks:
      - measures: {jobs_missing: 1}
        pending: processor_down
      - measures: {jobs_missing: 1}
        firing: {rule: processor_down, summary: "Queue default has a processor down: 1 job missing"}
      - absent: [jobs, jobs_failing, jobs_missing]
        firing: processor_down
      - measures: {jobs: 1}

  - name: processor_down fires on a stuck claim, with no access to the job tables
    checks:
      - measures: {claimed: 1, oldest_claim: 15m}
        absent: [jobs, jobs_failing, jobs_missing]
        pending: []
      - measures: {claimed: 1, oldest_claim: 15m 1s}
        absent: [jobs, jobs_failing, jobs_missing]
        pending: processor_down
      - measures: {claimed: 1, oldest_claim: 30m 1s}
        absent: [jobs, jobs_failing, jobs_missing]
        firing: processor_down

  - name: event_errors fires on many errors, and keeps firing for two hours
    checks:
      - measures: {event: incident.updated, errors: 9, finished: 20}
      - measures: {event: incident.updated, errors: 10, finished: 200}
      - measures: {event: incident.updated, errors: 10, finished: 199}
        firing:
          rule: event_errors
          labels: {queue: default, event: incident.updated}
          summary: >-
            Event incident.updated is failing in queue default:
            10 of 199 (5%) ended in error in the last 15m
      - times: 8
        firing: event_errors
      - firing: []

  - name: event_errors fires on a rare event that nearly always fails
    checks:
      - measures: {errors: 2, finished: 2}
      - measures: {errors: 9, finished: 10}
      - measures: {errors: 3, finished: 3}
        firing: event_errors

  - name: event_slow fires on one slow event, and keeps firing for two hours
    checks:
      - measures: {event: cmdb.rollup, max_duration: 60s}
      - measures: {event: cmdb.rollup, max_duration: 61s, avg_duration: 20s, finished: 4}
        firing:
          rule: event_slow
          summary: >-
            Event cmdb.rollup is slow in queue default: processing took up to 1m 1s (mean 20s, 4 finished)
      - times: 8
        firing: event_slow
      - firing: []

  - name: instance_unreadable fires at the second failed check, and other alerts hold
    checks:
      - measures: {backlog: 1, oldest_wait: 6m}
        firing: queue_delayed
      - unreadable: true
        firing: queue_delayed
        pending: instance_unreadable
      - unreadable: true
        firing: [queue_delayed, instance_unreadable]
      - firing: []
