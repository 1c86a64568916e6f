# For `promtool test rules`: an hour of health, then one fault for each rule.
rule_files: [../../../configs/prometheus/alerts.yaml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'up{job="kfleet"}', values: 1x12 0x90}
      - {series: kfleet_store_writable, values: 1x12 0x90}
      - {series: kfleet_store_damaged, values: 0x12 1x90}
      - {series: kfleet_store_commits_lost, values: 0x12 1x90}
      - {series: 'kfleet_damaged_total{what="result"}', values: 0x60 1x42}
      - {series: 'kfleet_blocked_stacks{target="H100"}', values: 0x5 1 0x5 2x90}
      - {series: 'kfleet_blocked_slots{target="H100",reason="disk"}', values: 0x5 1 0x5 8x90}
      - {series: 'kfleet_blocked_slots{target="H100",reason="gpu_not_ready"}', values: 8 8 0x10 8x90}
      - {series: 'kfleet_blocked_slots{target="H100",reason="foreign_process"}', values: 1x103}
      - {series: kfleet_store_size_bytes, values: 1e9x103}
      - {series: kfleet_store_free_bytes, values: 9e9x12 2e9x90}
      - {series: 'kfleet_jobs_waiting{kind="trace"}', values: 40x103}
      - {series: 'kfleet_jobs_assigned{kind="trace"}', values: 0x103}
      - {series: 'kfleet_jobs_assigned{kind="run"}', values: 2x12 0x90}
      - {series: 'kfleet_jobs_total{kind="trace",outcome="error"}', values: 0+50x103}
      - {series: 'kfleet_jobs_total{kind="trace",outcome="crashed"}', values: 0x12 0+9x90}
      - {series: 'kfleet_agents{target="H100",state="drained"}', values: 1x103}
      - {series: 'kfleet_agents{target="H100",state="offline"}', values: 0x5 1 0x5 3x90}
      - {series: 'kfleet_agents{target="H100",state="unfit"}', values: 0x12 1x90}
      - {series: 'kfleet_gpus{target="H100",state="quarantined"}', values: 0x12 1x90}
      - {series: 'kfleet_build_info{version="2"}', values: 1x103}
      - {series: 'kfleet_agent_versions{version="2"}', values: 8x103}
      - {series: 'kfleet_agent_versions{version="1"}', values: 1x103}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8h
        exp_samples:
          - {labels: '{alertname="KfleetCoordinatorDown"}', value: 1}
          - {labels: '{alertname="KfleetStoreUnwritable"}', value: 1}
          - {labels: '{alertname="KfleetStoreDamaged"}', value: 1}
          - {labels: '{alertname="KfleetCommitsLost"}', value: 1}
          - {labels: '{alertname="KfleetDamageFound"}', value: 1}
          - {labels: '{alertname="KfleetHostsCannotSetUp"}', value: 1}
          - {labels: '{alertname="KfleetGpusNotReady"}', value: 1}
          - {labels: '{alertname="KfleetStacksBlocked"}', value: 1}
          - {labels: '{alertname="KfleetStoreDiskLow"}', value: 1}
          - {labels: '{alertname="KfleetQueueStalled"}', value: 1}
          - {labels: '{alertname="KfleetJobsCrashing"}', value: 1}
          - {labels: '{alertname="KfleetAgentsOffline"}', value: 1}
          - {labels: '{alertname="KfleetAgentsUnfit"}', value: 1}
          - {labels: '{alertname="KfleetGpusQuarantined"}', value: 1}
          - {labels: '{alertname="KfleetVersionsDiffer"}', value: 1}
    alert_rule_test:
      - alertname: KfleetAgentsOffline
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, target: H100, state: offline}
            exp_annotations: {summary: H100 has 3 offline.}

  # Damage that was found before the first scrape is told too, and old damage is not told for ever.
  - interval: 5m
    input_series:
      - {series: 'kfleet_damaged_total{what="job"}', values: 1x103}
      - {series: 'kfleet_damaged_total{what="file"}', values: 0x103}
    alert_rule_test:
      - alertname: KfleetDamageFound
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, what: job}
            exp_annotations: {summary: A damaged job was left out; the log names it. Check the disk.}
      - {alertname: KfleetDamageFound, eval_time: 8h, exp_alerts: []}
