rule_files: [flow_engine.yaml]
tests:
  - name: fires once for all flow queues, when the wait lasts
    checks:
      - measures:
          - {queue: flow_engine, backlog: 10, oldest_wait: 2m}
          - {queue: default, backlog: 10, oldest_wait: 4m}
        pending: []
      - measures: {queue: flow_engine, backlog: 10, oldest_wait: 2m 1s}
        pending: flows_delayed
      - measures:
          - {queue: flow_engine, backlog: 10, oldest_wait: 3m}
          - {queue: "flow_engine.[0-9]", backlog: 30, oldest_wait: 4m}
        firing: {rule: flows_delayed, summary: Flows wait up to 4m to start or resume (backlog 40)}
      - measures: {queue: flow_engine, finished: 40}
