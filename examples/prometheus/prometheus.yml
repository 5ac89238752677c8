# The watcher listens on loopback unless told otherwise:
#
#   nomad job run -var 'flags=["-http-address=:9476"]' jobs/watcher.nomad.hcl

global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  # Every host that runs keepalived. Unlike discovery, a fixed list keeps a dead
  # watcher in sight. Give another cluster a job of its own, such as nomad-vip-east.
  - job_name: nomad-vip
    metrics_path: /v1/metrics
    static_configs:
      - targets: ["192.0.2.21:9476", "192.0.2.22:9476"]
