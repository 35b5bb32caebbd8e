rule_files: [text_index.yaml]
tests:
  - name: text_index may wait for two hours
    checks:
      - measures: {queue: text_index, backlog: 80000, oldest_wait: 2h}
      - measures: {queue: text_index, backlog: 80000, oldest_wait: 2h 1m}
        firing: {rule: text_index_delayed, summary: "Search indexing is 2h 1m behind (backlog 80,000)"}

  - name: other queues keep the built-in threshold
    checks:
      - measures: {backlog: 1, oldest_wait: 6m}
        firing: {rule: queue_delayed, labels: {queue: default}}
