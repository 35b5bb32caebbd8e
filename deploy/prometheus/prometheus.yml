# Add these to your prometheus.yml.
rule_files:
  - sysevent-monitor.rules.yml

scrape_configs:
  - job_name: sysevent-monitor # the rules select on this name
    # A scrape never reaches ServiceNow. Keep it under 2m, or series go stale between scrapes.
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:9863"] # every replica, not a load balancer
