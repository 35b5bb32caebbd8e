# promtool test rules sysevent-monitor.rules.test.yml
# Each case has two replicas, a and b, and looks at all the alerts that fire.
rule_files: [sysevent-monitor.rules.yml]

tests:
  - name: healthy, with one failed check and a notice that is retried
    interval: 5m
    input_series:
      - &a_up {series: 'up{job="sysevent-monitor",instance="a",pod="a"}', values: 1x24}
      - &b_up {series: 'up{job="sysevent-monitor",instance="b",pod="b"}', values: 1x24}
      - &a_store {series: 'sysevent_store_up{job="sysevent-monitor",instance="a",pod="a"}', values: 1x24}
      - &b_store {series: 'sysevent_store_up{job="sysevent-monitor",instance="b",pod="b"}', values: 1x24}
      - &a_interval
        series: sysevent_check_interval_seconds{job="sysevent-monitor",instance="a",pod="a"}
        values: 900x24
      - &b_interval
        series: sysevent_check_interval_seconds{job="sysevent-monitor",instance="b",pod="b"}
        values: 900x24
      - series: sysevent_up{job="sysevent-monitor",instance="a",pod="a",sn_instance="prod"}
        values: 1 1 1 0 0 0 1 1
      - series: sysevent_last_success_timestamp_seconds{job="sysevent-monitor",instance="a",pod="a",sn_instance="prod"}
        values: 0 0 0 0 0 0 1800 1800
      - series: sysevent_last_check_timestamp_seconds{job="sysevent-monitor",instance="a",pod="a",sn_instance="prod"}
        values: 0 0 0 900 900 900 1800 1800
      - series: sysevent_oldest_notice_timestamp_seconds{job="sysevent-monitor",instance="a",pod="a",channel="ops"}
        values: _ _ _ 900 900 900 stale
      - series: sysevent_notices_lost_total{job="sysevent-monitor",instance="a",pod="a",channel="ops"}
        values: 0x24
      - series: sysevent_config_last_reload_successful{job="sysevent-monitor",instance="a",pod="a"}
        values: 1x24
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[1h])', eval_time: 35m, exp_samples: []}

  - name: nothing to scrape
    interval: 5m
    input_series:
      - {series: 'up{job="other",instance="a"}', values: 1x24}
    promql_expr_test:
      - &quiet {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="SyseventMonitorAbsent"}', value: 1}]}

  - name: one replica goes down, then the other
    interval: 5m
    input_series:
      - {series: 'up{job="sysevent-monitor",instance="a",pod="a"}', values: 0x24}
      - {series: 'up{job="sysevent-monitor",instance="b",pod="b"}', values: 1 1 1 1 0 0 0}
      - {series: 'sysevent_store_up{job="sysevent-monitor",instance="b",pod="b"}', values: 1 1 1 1 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="SyseventMonitorReplicaFailing"}', value: 1}]
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="SyseventMonitorDown"}', value: 1}]}

  - name: one replica loses the database, then the other
    interval: 5m
    input_series:
      - *a_up
      - *b_up
      - {series: 'sysevent_store_up{job="sysevent-monitor",instance="a",pod="a"}', values: 0x24}
      - {series: 'sysevent_store_up{job="sysevent-monitor",instance="b",pod="b"}', values: 1 1 1 1 0 0 0}
    alert_rule_test:
      - alertname: SyseventMonitorReplicaFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: sysevent-monitor, instance: a, pod: a, severity: warning}
            exp_annotations:
              summary: Replica a is down or cut off from the database. Another does its work.
    promql_expr_test:
      - {expr: *firing, eval_time: 24m, exp_samples: []}
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="SyseventMonitorStoreDown"}', value: 1}]

  - name: the checks stop
    interval: 5m
    input_series:
      - *a_up
      - *b_up
      - *a_interval
      - *b_interval
      - series: sysevent_last_check_timestamp_seconds{job="sysevent-monitor",instance="a",pod="a",sn_instance="prod"}
        values: 0x24
      - series: sysevent_last_check_timestamp_seconds{job="sysevent-monitor",instance="b",pod="b",sn_instance="prod"}
        values: 0x24
      - series: sysevent_last_check_timestamp_seconds{job="sysevent-monitor",instance="a",pod="a",sn_instance="dev"}
        values: 0+300x24
    promql_expr_test:
      - {expr: *firing, eval_time: 35m, exp_samples: []}
      - {expr: *firing, eval_time: 36m, exp_samples: [{labels: '{alertname="SyseventMonitorStale"}', value: 1}]}

  - name: prod fails twice in a row, and dev was never read
    interval: 5m
    input_series:
      - *a_up
      - *b_up
      - *a_store
      - *b_store
      - *a_interval
      - *b_interval
      - {series: 'sysevent_up{job="sysevent-monitor",instance="a",pod="a",sn_instance="dev"}', values: 0x24}
      - {series: 'sysevent_up{job="sysevent-monitor",instance="b",pod="b",sn_instance="dev"}', values: 0x24}
      - {series: 'sysevent_up{job="sysevent-monitor",instance="a",pod="a",sn_instance="prod"}', values: 1 1 1 0x20}
      - {series: 'sysevent_up{job="sysevent-monitor",instance="b",pod="b",sn_instance="prod"}', values: 1 1 1 0x20}
      - series: sysevent_last_success_timestamp_seconds{job="sysevent-monitor",instance="a",pod="a",sn_instance="prod"}
        values: 0x24
      - series: sysevent_last_success_timestamp_seconds{job="sysevent-monitor",instance="b",pod="b",sn_instance="prod"}
        values: 0x24
    alert_rule_test:
      - alertname: SyseventMonitorInstanceUnread
        eval_time: 34m
        exp_alerts:
          - exp_labels: {job: sysevent-monitor, sn_instance: dev, severity: critical}
            exp_annotations:
              summary: The queues of dev are unknown. Run `sysevent-monitor doctor`.
    promql_expr_test:
      - *quiet
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="SyseventMonitorInstanceUnread"}', value: 2}]

  - name: a notice stays in the outbox
    interval: 5m
    input_series:
      - *a_up
      - *b_up
      - series: sysevent_oldest_notice_timestamp_seconds{job="sysevent-monitor",instance="a",pod="a",channel="ops"}
        values: 0x24
      - series: sysevent_oldest_notice_timestamp_seconds{job="sysevent-monitor",instance="b",pod="b",channel="ops"}
        values: 0x24
    alert_rule_test:
      - {alertname: SyseventMonitorNoticesStuck, eval_time: 15m, exp_alerts: []}
      - alertname: SyseventMonitorNoticesStuck
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: sysevent-monitor, channel: ops, severity: critical}
            exp_annotations:
              summary: A notice has waited 16m 0s for channel ops.

  - name: one replica restarts, which is no loss, and later the other gives up on a notice
    interval: 5m
    input_series:
      - *a_up
      - *b_up
      - series: sysevent_notices_lost_total{job="sysevent-monitor",instance="a",pod="a",channel="ops"}
        values: 3 3 0x22
      - series: sysevent_notices_lost_total{job="sysevent-monitor",instance="b",pod="b",channel="ops"}
        values: 0 0 0 0 1x20
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="SyseventMonitorNoticesLost"}', value: 1}]
      - {expr: *firing, eval_time: 90m, exp_samples: []}

  - name: one replica refuses its files
    interval: 5m
    input_series:
      - *a_up
      - *b_up
      - {series: 'sysevent_config_last_reload_successful{job="sysevent-monitor",instance="a",pod="a"}', values: 0x24}
      - {series: 'sysevent_config_last_reload_successful{job="sysevent-monitor",instance="b",pod="b"}', values: 1x24}
    promql_expr_test:
      - *quiet
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="SyseventMonitorReloadFailed"}', value: 1}]
