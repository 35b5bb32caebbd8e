# sysevent-monitor. Every key is described in docs/configuration.md.
# Paths are relative to this file.

instances:
  prod:                     # your name for it, shown in alerts and metrics
    url:                    # FILL IN: its name (acme), or an address copied from the browser
    auth:
      username:             # FILL IN: an account that may read the sysevent table
      # Put the password in a file named .env beside this one:
      #   SYSEVENT_INSTANCES__PROD__AUTH__PASSWORD='...'
      # or name a file that holds nothing else:
      # password_file: /run/secrets/prod

# timezone: UTC             # for notices, pages and reports, such as Asia/Tokyo
# language: en              # or ja
# digest: "09:00"           # when the daily digest goes; `off` tells each alert at once
# interval: 15m             # the time between checks
# listen: 127.0.0.1:9863    # metrics and pages
# database: monitor.db      # or postgresql://USER:PASSWORD@HOST/NAME

# With no channel, alerts are recorded and shown but nobody is told.
channels:
  # ops:
  #   type: email
  #   host: smtp.example.com
  #   from: monitor@example.com
  #   to: [ops@example.com]
  # hook:
  #   type: webhook
  #   url: https://example.com/hook
