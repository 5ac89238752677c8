//go:build bench

package bench

import (
	"fmt"
	"strings"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// program is a web server that answers with its host's name.
type program struct {
	name string
	// prepare writes its files on the host, and returns the command line that
	// serves on the port in the foreground, in a working directory of /opt.
	prepare func(h *lab.Host, port int) []string
}

// httpd starts in a millisecond or two.
var httpd = program{"BusyBox httpd", func(h *lab.Host, port int) []string {
	h.Write("/opt/www/index.html", h.Name)
	return []string{"/bin/busybox", "httpd", "-f", "-p", fmt.Sprint(port), "-h", "www"}
}}

// haproxy is set up as in examples/jobs/run.nomad.hcl.
var haproxy = program{"HAProxy", func(h *lab.Host, port int) []string {
	file := fmt.Sprintf("haproxy-%d.cfg", port)
	h.Write("/opt/"+file, fmt.Sprintf(`global
  maxconn 1000
.if version_atleast(2.6)
  httpclient.ssl.verify none
.endif
frontend ingress
  mode http
  timeout client 30s
  bind :%d
  http-request return status 200 content-type text/plain string %s
`, port, h.Name))
	return []string{"/usr/sbin/haproxy", "-W", "-db", "-f", file}
}}

// install gives each client /opt/proxy, an init script for the program on ingressPort.
func (p program) install(l *lab.Lab) {
	for _, h := range l.Clients {
		h.Write("/opt/proxy", `#!/bin/sh
case $1 in
start) cd /opt; `+strings.Join(p.prepare(h, ingressPort), " ")+` >/dev/null 2>&1 & echo $! >/run/proxy.pid ;;
stop) [ ! -e /run/proxy.pid ] || kill "$(cat /run/proxy.pid)"; rm -f /run/proxy.pid ;;
status) [ -e /run/proxy.pid ] || exit 3 ;;
esac
`)
		h.Sh("chmod +x /opt/proxy")
	}
}
