# promtool test rules examples/prometheus/alerts_test.yml

rule_files:
  - alerts.yml
evaluation_interval: 5s

tests:
  - name: failovers and a restart of the watcher raise nothing
    interval: 5s
    input_series:
      # The VIP is nowhere for 10 s, then twice there for 5 s. A dead host's claim follows.
      - series: nomad_vip_held{job="nomad-vip", instance="n1", vip="web"}
        values: 1 1 0 0 0 1 1x54
      - series: nomad_vip_held{job="nomad-vip", instance="n2", vip="web"}
        values: 0 0 0 0 1 1 0x54
      - series: nomad_vip_claims{job="nomad-vip", instance="n1", vip="web"}
        values: 1 1 0 0 1 2x5 1x49
      - series: nomad_vip_target_up{job="nomad-vip", instance="n1", target="consul"}
        values: 1x20 0x5 1x33
      - series: nomad_vip_allocations{job="nomad-vip", instance="n1", namespace="default", nomad_job="web", reason="awaiting_servers", progress="moving"}
        values: _ _ 1x5 stale
      - series: nomad_vip_allocations{job="nomad-vip", instance="n1", namespace="default", nomad_job="web", reason="in_place", progress="in_place"}
        values: 1 1 stale _x5 1x52
      - series: up{job="nomad-vip", instance="n1"}
        values: 1x30 0x5 1x23
      - series: up{job="another", instance="n1"}
        values: 0x60
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[5m])
        eval_time: 5m
        exp_samples: []
      - expr: count(count by (alertname) (count_over_time(ALERTS{alertstate="pending"}[5m])))
        eval_time: 5m
        exp_samples: [{labels: "{}", value: 5}]

  - name: no holder, whatever other VIPs and clusters have
    interval: 5s
    input_series:
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n1", vip="web"}', values: 1 0x20}
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n2", vip="web"}', values: 0 0x20}
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n2", vip="db"}', values: 1 1x20}
      - {series: 'nomad_vip_held{job="nomad-vip-east", instance="e1", vip="web"}', values: 1 1x20}
      - {series: 'nomad_vip_held{job="nomad-vip-east", instance="e1", vip="db"}', values: 1 1x20}
    alert_rule_test:
      - {alertname: NomadVIPTwoHolders, eval_time: 1m, exp_alerts: []}
      - alertname: NomadVIPNoHolder
        eval_time: 35s
        exp_alerts:
          - exp_labels: {job: nomad-vip, vip: web, severity: critical}
            exp_annotations:
              summary: No host that Prometheus can reach holds the VIP web.
              description: Run `nomad-vip list` on each candidate, and read keepalived's log.

  - name: two holders, by their own word or by Consul's, but not by old claims
    interval: 5s
    input_series:
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n1", vip="web"}', values: 1x20}
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n2", vip="web"}', values: 1x20}
      - {series: 'nomad_vip_claims{job="nomad-vip", instance="n1", vip="db"}', values: 2x20}
      - {series: 'nomad_vip_target_up{job="nomad-vip", instance="n1", target="consul"}', values: 1x20}
      - {series: 'nomad_vip_claims{job="nomad-vip", instance="n2", vip="dns"}', values: 2x20}
      - {series: 'nomad_vip_target_up{job="nomad-vip", instance="n2", target="consul"}', values: 0x20}
    alert_rule_test:
      - alertname: NomadVIPTwoHolders
        eval_time: 45s
        exp_alerts:
          - exp_labels: {job: nomad-vip, vip: web, severity: critical}
            exp_annotations:
              summary: 2 hosts hold the VIP web.
              description: &split VRRP is not passing between them, or a keepalived is frozen. `nomad-vip status` names them.
          - exp_labels: {job: nomad-vip, vip: db, severity: critical}
            exp_annotations:
              summary: 2 hosts hold the VIP db.
              description: *split

  - name: a stuck job, though its reason changes
    interval: 1m
    input_series:
      - series: nomad_vip_allocations{job="nomad-vip", instance="n1", namespace="default", nomad_job="web", reason="backing_off", progress="stuck"}
        values: 1 stale 1
      - series: nomad_vip_allocations{job="nomad-vip", instance="n1", namespace="default", nomad_job="web", reason="stopping", progress="moving"}
        values: _ 1 stale
      - series: nomad_vip_allocations{job="nomad-vip", instance="n1", namespace="default", nomad_job="ingress", reason="standby", progress="in_place"}
        values: 1 1 1
    alert_rule_test:
      - alertname: NomadVIPJobStuck
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: nomad-vip, instance: n1, namespace: default, nomad_job: web, severity: critical}
            exp_annotations:
              summary: The job web in default is out of place on n1.
              description: "`nomad-vip status` gives the reason."

  - name: a holder whose copy crashes or is missing, but not a backup's
    interval: 5s
    input_series:
      - series: nomad_vip_allocations{job="nomad-vip", instance="n1", namespace="default", nomad_job="crashing", reason="not_running", progress="moving"}
        values: 1 1 stale
      - series: nomad_vip_allocations{job="nomad-vip", instance="n1", namespace="default", nomad_job="crashing", reason="crash_loop", progress="stuck"}
        values: _ _ 1x10
      - series: nomad_vip_allocations{job="nomad-vip", instance="n2", namespace="default", nomad_job="missing", reason="ready", progress="in_place"}
        values: 1x12
      - series: nomad_vip_allocations{job="nomad-vip", instance="n1", namespace="default", nomad_job="served", reason="active", progress="in_place"}
        values: 1x12
      - series: nomad_vip_allocations{job="nomad-vip", instance="n2", namespace="default", nomad_job="served", reason="crash_loop", progress="stuck"}
        values: 1x12
    alert_rule_test:
      - {alertname: NomadVIPNoActiveCopy, eval_time: 25s, exp_alerts: []}
      - alertname: NomadVIPNoActiveCopy
        eval_time: 30s
        exp_alerts:
          - exp_labels: {job: nomad-vip, namespace: default, nomad_job: crashing, severity: critical}
            exp_annotations:
              summary: The job crashing in default has no running copy on the holder.
              description: "`nomad-vip status` lists its copies."
          - exp_labels: {job: nomad-vip, namespace: default, nomad_job: missing, severity: critical}
            exp_annotations:
              summary: The job missing in default has no running copy on the holder.
              description: "`nomad-vip status` lists its copies."

  - name: one watcher is silent and one is cut off
    interval: 1m
    input_series:
      - {series: 'up{job="nomad-vip", instance="n1"}', values: 1 0 0}
      - {series: 'up{job="nomad-vip", instance="n2"}', values: 1 1 1}
      - {series: 'nomad_vip_target_up{job="nomad-vip", instance="n2", target="nomad"}', values: 0 0 0}
      - {series: 'nomad_vip_target_up{job="nomad-vip", instance="n2", target="consul"}', values: 1 1 1}
    alert_rule_test:
      - alertname: NomadVIPWatcherSilent
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: nomad-vip, instance: n1, severity: warning}
            exp_annotations:
              summary: The watcher on n1 is silent.
              description: &silent Without it no job leaves the host and Consul does not hear of it. Run `nomad-vip doctor` there.
      - alertname: NomadVIPWatcherCutOff
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: nomad-vip, instance: n2, target: nomad, severity: warning}
            exp_annotations:
              summary: The watcher on n2 cannot use nomad.
              description: Its /v1/health has the error.

  - name: no watcher is scraped at all
    interval: 1m
    input_series:
      - {series: 'up{job="another", instance="n1"}', values: 1 1}
    alert_rule_test:
      - alertname: NomadVIPWatcherSilent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The watcher on every host is silent.
              description: *silent

  - name: no ready candidate, unless one is ready or cannot be known
    interval: 5s
    input_series:
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n1", vip="web"}', values: 1x40}
      - {series: 'nomad_vip_ready{job="nomad-vip", instance="n1", vip="web"}', values: 1x40}
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n2", vip="web"}', values: 0x40}
      - {series: 'nomad_vip_ready{job="nomad-vip", instance="n2", vip="web"}', values: 0x40}
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n1", vip="db"}', values: 1x40}
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n2", vip="db"}', values: 0x40}
      - {series: 'nomad_vip_ready{job="nomad-vip", instance="n2", vip="db"}', values: 1x40}
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n1", vip="scripted"}', values: 1x40}
      - {series: 'nomad_vip_held{job="nomad-vip", instance="n2", vip="scripted"}', values: 0x40}
    alert_rule_test:
      - alertname: NomadVIPNoReadyCandidate
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: nomad-vip, vip: web, severity: warning}
            exp_annotations:
              summary: No host could take over the VIP web.
              description: "`nomad-vip status` says what each candidate lacks."

  - name: an active job with no copy waiting
    interval: 5s
    input_series:
      - {series: 'nomad_vip_allocations{job="nomad-vip", instance="n1", namespace="default", nomad_job="alone", reason="active", progress="in_place"}', values: 1x40}
      - {series: 'nomad_vip_allocations{job="nomad-vip", instance="n1", namespace="default", nomad_job="pair", reason="active", progress="in_place"}', values: 1x40}
      - {series: 'nomad_vip_allocations{job="nomad-vip", instance="n2", namespace="default", nomad_job="pair", reason="ready", progress="in_place"}', values: 1x40}
    alert_rule_test:
      - alertname: NomadVIPNoStandby
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: nomad-vip, namespace: default, nomad_job: alone, severity: warning}
            exp_annotations:
              summary: The job alone in default has no copy waiting on another host.
              description: "`nomad-vip status` says which candidate lacks one."

  - name: a VIP that moves every 10 s, one that moves three times, and one that is updated again and again
    interval: 20s
    input_series:
      - {series: 'nomad_vip_transitions_total{job="nomad-vip", instance="n1", vip="web", held="true"}', values: 0+1x20}
      - {series: 'nomad_vip_transitions_total{job="nomad-vip", instance="n2", vip="web", held="true"}', values: 0+1x20}
      - {series: 'nomad_vip_transitions_total{job="nomad-vip", instance="n1", vip="db", held="true"}', values: 0 1 2 3x17}
      - {series: 'nomad_vip_transitions_total{job="nomad-vip", instance="n1", vip="mail", held="true"}', values: 0+1x20}
      - {series: 'nomad_vip_transitions_total{job="nomad-vip", instance="n2", vip="mail", held="true"}', values: 0+1x20}
      - {series: 'nomad_vip_planned_departures_total{job="nomad-vip", instance="n1", vip="mail"}', values: 0+1x20}
    alert_rule_test:
      - alertname: NomadVIPKeepsMoving
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: nomad-vip, vip: web, severity: critical}
            exp_annotations:
              summary: The VIP web keeps moving.
              description: "`nomad-vip status` gives the cause of its last move."

  - name: a job that has lost its primary, and one whose primary is replaced in 15 s
    interval: 5s
    input_series:
      - {series: 'nomad_vip_primary{job="nomad-vip", instance="n1", namespace="default", nomad_job="lost", task="db", vip="web"}', values: 1 1 0x20}
      - {series: 'nomad_vip_primary{job="nomad-vip", instance="n2", namespace="default", nomad_job="lost", task="db", vip="web"}', values: 0x22}
      - {series: 'nomad_vip_primary{job="nomad-vip", instance="n1", namespace="default", nomad_job="moved", task="db", vip="web"}', values: 1x8 0x13}
      - {series: 'nomad_vip_primary{job="nomad-vip", instance="n2", namespace="default", nomad_job="moved", task="db", vip="web"}', values: 0x11 1x10}
    alert_rule_test:
      - alertname: NomadVIPNoPrimary
        eval_time: 55s
        exp_alerts:
          - exp_labels: {job: nomad-vip, namespace: default, nomad_job: lost, task: db, vip: web, severity: critical}
            exp_annotations:
              summary: The job lost in default has no primary.
              description: "`nomad-vip status` says which copies are in step, and what to do if none is."
