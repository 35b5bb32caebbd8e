# The built-in rules. The first pages on the symptom; the others warn of its causes.
# To change one, give its name and the keys that differ in a rule file of your own.
rules:
  - name: queue_stalled
    digest: true
    severity: critical
    exclude: {queue: text_index}  # a re-index holds this queue up for hours, by design
    # The last part: an event is late, and every job is missing or failing.
    when: >-
      oldest_wait > 30m or longest_wait > 30m or (oldest_wait > 10m and idle_for > 5m)
      or (oldest_wait > 5m and jobs_failing >= jobs and (jobs_failing > 0 or jobs_missing > 0))
    summary: >-
      Queue {{ queue }} is stalled: the oldest event has waited {{ longest_wait }}
      (backlog {{ backlog | number }})
      {%- if 'idle_for' in grounds %} and nothing has finished for
      {{ 'at least' if idle_for >= window }} {{ idle_for }}{% endif %}

  - name: queue_delayed
    digest: true
    when: oldest_wait > 5m or longest_wait > 15m or late >= 10 or (backlog > 1000 and oldest_wait > 1m)
    summary: >-
      Queue {{ queue }} is delayed:
      {% set waited = 'oldest_wait' in grounds or 'longest_wait' in grounds %}
      {%- if waited %}the oldest event has waited {{ longest_wait }}{% endif %}
      {%- if waited and 'late' in grounds %} and {% endif %}
      {%- if 'late' in grounds %}{{ late | number }} started late in the last {{ window }}{% endif %}
      (backlog {{ backlog | number }})

  - name: processor_down
    digest: true
    # An old claim is no fault while a processor works through it: then it counts in longest_wait,
    # and the events that finish have started late.
    when: >-
      jobs_failing > 0 or jobs_missing > 0
      or (oldest_claim > 15m and (oldest_claim > longest_wait or max_delay < 5m))
    for: 15m
    summary: >-
      Queue {{ queue }} has a processor down: {% set comma = joiner(', ') %}
      {%- if jobs_failing %}{{ comma() }}{{ jobs_failing }} of {{ jobs }} jobs in error or overdue{% endif %}
      {%- if jobs_missing %}{{ comma() }}{{ jobs_missing }} job{{ 's' if jobs_missing > 1 }} missing{% endif %}
      {%- if 'oldest_claim' in grounds %}{{ comma() }}a claimed event untouched for {{ oldest_claim }}{% endif %}

  - name: event_errors
    digest: true
    by: [queue, event]
    when: (errors >= 10 and error_ratio > 5%) or (errors >= 3 and error_ratio > 90%)
    keep_firing_for: 2h  # an event that comes now and then would otherwise fire and resolve all day
    summary: >-
      Event {{ event }} is failing in queue {{ queue }}: {{ errors | number }} of {{ finished | number }}
      ({{ error_ratio }}) ended in error in the last {{ window }}

  - name: event_slow
    digest: true
    by: [queue, event]
    when: max_duration > 1m
    keep_firing_for: 2h
    summary: >-
      Event {{ event }} is slow in queue {{ queue }}: processing took up to {{ max_duration }}
      (mean {{ avg_duration }}, {{ finished | number }} finished)
