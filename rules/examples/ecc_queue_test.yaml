rule_files: [ecc_queue.yaml]
tests:
  - name: fires for the one MID Server that is behind, and resolves when its rows are gone
    checks:
      - tables:
          ecc_backlog:
            - {agent: mid.server.tokyo, count: 501, oldest: 40m}
            - {agent: mid.server.osaka, count: 500}
        firing:
          rule: ecc_backlog
          labels: {agent: mid.server.tokyo}
          summary: 501 ECC inputs from mid.server.tokyo are unprocessed, the oldest for 40m
      - tables: {ecc_backlog: []}
