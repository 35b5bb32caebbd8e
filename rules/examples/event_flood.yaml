# One event name arrives far faster than usual, as from an import or a business rule in a loop.
# This warns while the queue still keeps up. Set the figure well above your busiest normal window.
rules:
  - name: event_flood
    by: [queue, event]
    when: created > 10,000
    clear_when: created < 5,000
    summary: >-
      Event {{ event }} floods queue {{ queue }}: {{ created | number }} created in the last {{ window }}
