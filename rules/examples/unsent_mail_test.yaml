rule_files: [unsent_mail.yaml]
tests:
  - name: fires on old mail, not on much mail
    checks:
      - tables: {mail_unsent: {count: 5000, oldest: 15m}}
      - tables: {mail_unsent: {count: 2, oldest: 16m}}
        firing: {rule: mail_unsent, summary: "Mail is not being sent: 2 in the outbox, the oldest for 16m"}
      - tables: {mail_unsent: []}
