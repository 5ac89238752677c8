# Each scrape job is taken for one cluster, and its name starts with nomad-vip.
# A failover, planned or not, is over before any of these fires.

groups:
  - name: nomad-vip
    rules:
      - alert: NomadVIPNoHolder
        expr: sum by (job, vip) (nomad_vip_held) == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: No host that Prometheus can reach holds the VIP {{ $labels.vip }}.
          description: Run `nomad-vip list` on each candidate, and read keepalived's log.

      # The claims show a second holder that Prometheus cannot reach. A dead
      # host's claim lasts up to 20 s, and a watcher without Consul has old ones.
      - alert: NomadVIPTwoHolders
        expr: |
          sum by (job, vip) (nomad_vip_held) > 1
          or
          max by (job, vip) (nomad_vip_claims and on (job, instance) nomad_vip_target_up{target="consul"} == 1) > 1
        for: 45s
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} hosts hold the VIP {{ $labels.vip }}."
          description: VRRP is not passing between them, or a keepalived is frozen. `nomad-vip status` names them.

      # The reason is left out, since a change of reason would start the wait
      # anew. A move that never ends counts too.
      - alert: NomadVIPJobStuck
        expr: sum by (job, instance, namespace, nomad_job) (nomad_vip_allocations{progress!="in_place"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The job {{ $labels.nomad_job }} in {{ $labels.namespace }} is out of place on {{ $labels.instance }}.
          description: "`nomad-vip status` gives the reason."

      # Some host has a copy of a `run` job, and on none is it active. That covers a
      # holder whose copy is pending or keeps crashing, and one that has no copy.
      - alert: NomadVIPNoActiveCopy
        expr: |
          sum by (job, namespace, nomad_job) (nomad_vip_allocations{reason=~"ready|not_running|crash_loop"})
          unless
          sum by (job, namespace, nomad_job) (nomad_vip_allocations{reason=~"active|running|in_place"})
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The job {{ $labels.nomad_job }} in {{ $labels.namespace }} has no running copy on the holder.
          description: "`nomad-vip status` lists its copies."

      # A dead primary is replaced within its lease, so make "for" longer than that.
      - alert: NomadVIPNoPrimary
        expr: max by (job, namespace, nomad_job, task, vip) (nomad_vip_primary) == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The job {{ $labels.nomad_job }} in {{ $labels.namespace }} has no primary.
          description: "`nomad-vip status` says which copies are in step, and what to do if none is."

      - alert: NomadVIPWatcherSilent
        expr: up{job=~"nomad-vip.*"} == 0 or absent(up{job=~"nomad-vip.*"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The watcher on {{ or $labels.instance "every host" }} is silent.
          description: Without it no job leaves the host and Consul does not hear of it. Run `nomad-vip doctor` there.

      # Nothing else shows this: the watcher's health check passes.
      - alert: NomadVIPWatcherCutOff
        expr: nomad_vip_target_up == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The watcher on {{ $labels.instance }} cannot use {{ $labels.target }}.
          description: Its /v1/health has the error.

      # A host where readiness cannot be known, as with a vrrp_script, keeps this quiet.
      - alert: NomadVIPNoReadyCandidate
        expr: |
          count by (job, vip) (nomad_vip_held == 1) == 1
          unless
          count by (job, vip) (nomad_vip_held == 0 unless on (job, instance, vip) nomad_vip_ready == 0)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: No host could take over the VIP {{ $labels.vip }}.
          description: "`nomad-vip status` says what each candidate lacks."

      - alert: NomadVIPNoStandby
        expr: |
          sum by (job, namespace, nomad_job) (nomad_vip_allocations{reason="active"})
          unless
          sum by (job, namespace, nomad_job) (nomad_vip_allocations{reason=~"ready|standby"})
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The job {{ $labels.nomad_job }} in {{ $labels.namespace }} has no copy waiting on another host.
          description: "`nomad-vip status` says which candidate lacks one."

      - alert: NomadVIPKeepsMoving
        # A planned move does not count, nor does the return of a host that preempts.
        expr: |
          sum by (job, vip) (
            increase(nomad_vip_transitions_total{held="true"}[5m])
            or -2 * increase(nomad_vip_planned_departures_total[5m])
          ) > 6
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: The VIP {{ $labels.vip }} keeps moving.
          description: "`nomad-vip status` gives the cause of its last move."
