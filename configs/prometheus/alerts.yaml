# Example rules for a scrape job named kfleet; docs/monitoring.md has the metrics.
groups:
  - name: kfleet
    rules:
      - alert: KfleetCoordinatorDown
        expr: up{job="kfleet"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The coordinator does not answer, so no job is handed out.

      - alert: KfleetStoreUnwritable
        expr: kfleet_store_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The store cannot be written; /healthz says why.

      - alert: KfleetStoreDamaged
        expr: kfleet_store_damaged == 1
        labels: {severity: critical}
        annotations:
          summary: The store's file is damaged; restore a backup.

      - alert: KfleetCommitsLost
        expr: kfleet_store_commits_lost == 1
        labels: {severity: critical}
        annotations:
          summary: The store has lost what it had acknowledged; /healthz says what to do.

      - alert: KfleetDamageFound
        # What is found at the start comes before the first scrape, and so is no increase.
        expr: >
          increase(kfleet_damaged_total[6h]) > 0
          or (kfleet_damaged_total > 0 unless kfleet_damaged_total offset 6h > 0)
        labels: {severity: warning}
        annotations:
          summary: "A damaged {{ $labels.what }} was left out; the log names it. Check the disk."

      - alert: KfleetStoreDiskLow
        # A migration copies the store first.
        expr: kfleet_store_free_bytes < 2 * kfleet_store_size_bytes + 1e9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The store's disk is nearly full; free some space or run `kfleet cache prune`.

      - alert: KfleetQueueStalled
        expr: >
          sum without (kind) (kfleet_jobs_waiting) > 0
          and sum without (kind) (kfleet_jobs_assigned) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs wait and none runs; `kfleet status` says why."

      - alert: KfleetJobsCrashing
        expr: sum without (outcome) (increase(kfleet_jobs_total{outcome="crashed"}[15m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} jobs crash on every attempt; see `kfleet batches`."

      - alert: KfleetAgentsOffline
        expr: kfleet_agents{state="offline"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has {{ $value }} offline."

      - alert: KfleetAgentsUnfit
        expr: kfleet_agents{state="unfit"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has {{ $value }} unfit; `kfleet status` says why."

      - alert: KfleetGpusQuarantined
        expr: kfleet_gpus{state="quarantined"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has {{ $value }} quarantined; check, then `kfleet resume`."

      - alert: KfleetHostsCannotSetUp
        expr: kfleet_blocked_slots{reason=~"disk|spool_full"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has {{ $value }} slots with no room for jobs or results."

      - alert: KfleetGpusNotReady
        # After a boot, Fabric Manager may take some minutes.
        expr: kfleet_blocked_slots{reason=~"gpu_not_ready|gpu_lost"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has {{ $value }} unusable GPUs; `kfleet status` says why."

      - alert: KfleetStacksBlocked
        expr: kfleet_blocked_stacks > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A stack of {{ $labels.target }} lacks its image or runtime; see `kfleet doctor`."

      - alert: KfleetVersionsDiffer
        expr: kfleet_agent_versions unless on (job, instance, version) kfleet_build_info
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "Agents still run {{ $labels.version }}, which the coordinator does not."
