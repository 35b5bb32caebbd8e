# Alerts about the monitor itself. Those about queues are the monitor's own job.
# Replicas differ only in `instance` and `pod`, so dropping those gives one alert for all of them.
groups:
  - name: sysevent-monitor
    rules:
      - alert: SyseventMonitorAbsent
        expr: absent(up{job="sysevent-monitor"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no sysevent-monitor to scrape, so the queues may be unwatched.

      - alert: SyseventMonitorDown
        expr: max without (instance, pod) (up{job="sysevent-monitor"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No sysevent-monitor answers, so the queues may be unwatched.

      - alert: SyseventMonitorStoreDown
        expr: max without (instance, pod) (sysevent_store_up{job="sysevent-monitor"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: sysevent-monitor cannot use its database, so it raises no alerts. Its log says why.

      - alert: SyseventMonitorReplicaFailing
        expr: |
          (up{job="sysevent-monitor"} == 0 or sysevent_store_up{job="sysevent-monitor"} == 0)
          and ignoring (instance, pod) sysevent_store_up{job="sysevent-monitor"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} is down or cut off from the database. Another does its work.

      - alert: SyseventMonitorStale
        expr: |
          time() - max without (instance, pod) (sysevent_last_check_timestamp_seconds{job="sysevent-monitor"})
          > ignoring (sn_instance) group_left ()
          clamp_min(2 * max without (instance, pod) (sysevent_check_interval_seconds{job="sysevent-monitor"}), 60)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: sysevent-monitor runs, but has stopped checking {{ $labels.sn_instance }}.

      - alert: SyseventMonitorInstanceUnread
        # An instance that was never read has no last success, hence `unless`.
        expr: |
          max without (instance, pod) (sysevent_up{job="sysevent-monitor"}) == 0
          unless
          time() - max without (instance, pod) (sysevent_last_success_timestamp_seconds{job="sysevent-monitor"})
          < ignoring (sn_instance) group_left ()
          clamp_min(2 * max without (instance, pod) (sysevent_check_interval_seconds{job="sysevent-monitor"}), 60)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The queues of {{ $labels.sn_instance }} are unknown. Run `sysevent-monitor doctor`.

      - alert: SyseventMonitorNoticesStuck
        expr: |
          time() - min without (instance, pod) (sysevent_oldest_notice_timestamp_seconds{job="sysevent-monitor"})
          > 15 * 60
        labels: {severity: critical}
        annotations:
          summary: A notice has waited {{ $value | humanizeDuration }} for channel {{ $labels.channel }}.

      - alert: SyseventMonitorNoticesLost
        expr: sum without (instance, pod) (increase(sysevent_notices_lost_total{job="sysevent-monitor"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: Channel {{ $labels.channel }} gave up on a notice. See `sysevent-monitor alerts list --all`.

      - alert: SyseventMonitorReloadFailed
        expr: min without (instance, pod) (sysevent_config_last_reload_successful{job="sysevent-monitor"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: sysevent-monitor refuses its changed files, and would not start on them. Its log says why.
