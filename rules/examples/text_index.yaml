# Search indexing may lag for a while without harm. It leaves queue_delayed for a more tolerant rule.
rules:
  - name: queue_delayed
    exclude: {queue: text_index}

  - name: text_index_delayed
    match: {queue: text_index}
    when: oldest_wait > 2h
    summary: Search indexing is {{ oldest_wait }} behind (backlog {{ backlog | number }})
