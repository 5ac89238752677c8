# The deb and the rpm. scripts/dist.sh runs nfpm in a tree that install.sh has filled.
name: nomad-vip
version: ${VERSION}
arch: ${GOARCH}
section: admin
maintainer: The nomad-vip project
license: MPL-2.0
homepage: https://github.com/nomadvip/nomad-vip
description: |-
  Run Nomad workloads where keepalived has put a virtual IP
  A Nomad plugin that publishes each VIP's state as node attributes, and a
  watcher that names the holder in Consul and makes jobs follow it.

# Only share/nomad-vip is listed as a tree, so that the rpm owns no directory
# of Nomad's or of the system's.
contents:
  - src: usr/local/bin/nomad-vip
    dst: /usr/local/bin/nomad-vip
  - src: /usr/local/bin/nomad-vip
    dst: /opt/nomad/data/plugins/nomad-vip
    type: symlink
    file_info: {mode: 0777}
  - src: /usr/local/bin/nomad-vip
    dst: /opt/nomad/data/plugins/nomad-vip-device
    type: symlink
    file_info: {mode: 0777}
  - src: usr/local/lib/systemd/system/nomad-vip.service
    dst: /usr/local/lib/systemd/system/nomad-vip.service
  - src: usr/local/lib/tmpfiles.d/nomad-vip.conf
    dst: /usr/local/lib/tmpfiles.d/nomad-vip.conf
  - src: usr/local/share/man/man1/nomad-vip.1
    dst: /usr/local/share/man/man1/nomad-vip.1
  - src: usr/local/share/nomad-vip
    dst: /usr/local/share/nomad-vip
    type: tree

scripts:
  postinstall: postinst
  preremove: prerm

rpm:
  buildhost: localhost

overrides:
  deb:
    scripts:
      postinstall: postinst
      preremove: prerm
      postremove: postrm
