# The events were processed, but the mail does not leave. The account needs to read sys_email.
# On an instance that has sending switched off, leave it out with exclude: {sn_instance: NAME}.
rules:
  - name: mail_unsent
    table: sys_email
    query: type=send-ready
    within: 3d  # mail that was given up on long ago should not hold the alert open
    when: oldest > 15m
    summary: "Mail is not being sent: {{ count | number }} in the outbox, the oldest for {{ oldest }}"
