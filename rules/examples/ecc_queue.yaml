# Results from a MID Server pile up unprocessed. The account needs to read ecc_queue.
rules:
  - name: ecc_backlog
    table: ecc_queue
    query: queue=input^state=ready
    within: 1d  # keeps the query to the table's newest shards
    by: [agent]
    when: count > 500
    summary: >-
      {{ count | number }} ECC inputs from {{ agent }} are unprocessed, the oldest for {{ oldest }}
