//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const prometheusTools = lab.Repo + "/.tools/bin/"

func awaitMetric(l *lab.Lab, h *lab.Host, want float64, name string, labels ...string) {
	l.Await(fmt.Sprintf("%s%v to be %v on %s", name, labels, want, h.Name), func() error {
		got, err := h.Metric(name, labels...)
		return cmp.Or(err, lab.Equal(got, want))
	})
}

func awaitRoute(l *lab.Lab, h *lab.Host, path string, want int, parts ...string) {
	l.Await(fmt.Sprintf("%s to be %d on %s", path, want, h.Name), func() error {
		status, body, err := h.Get(lab.WatcherURL + path)
		return cmp.Or(err, lab.Equal(status, want), lab.Contains(body, parts...))
	})
}

// awaitAlerts waits until the conditions of exactly these alerts hold. How long
// each must hold to fire is promtool's to test.
func awaitAlerts(l *lab.Lab, names ...string) {
	l.Await(fmt.Sprint("the alerts ", names), func() error {
		var answer struct {
			Data struct {
				Groups []struct {
					Rules []struct{ Name, State, Health string }
				}
			}
		}
		_, body, err := l.Servers[0].Get("http://127.0.0.1:9090/api/v1/rules")
		err = cmp.Or(err, json.Unmarshal([]byte(body), &answer), lab.Equal(len(answer.Data.Groups), 1))
		var active []string
		for _, group := range answer.Data.Groups {
			for _, rule := range group.Rules {
				err = cmp.Or(err, lab.Equal(rule.Health, "ok"))
				if rule.State != "inactive" {
					active = append(active, rule.Name)
				}
			}
		}
		return cmp.Or(err, lab.Equal(fmt.Sprint(active), fmt.Sprint(names)))
	})
}

func TestRoutesMetricsAndAlerts(t *testing.T) {
	l := start(t, lab.Config{WatcherVars: []string{`flags=["-http-address=:9476"]`}})
	l.Servers[0].Spawn("prometheus", prometheusTools+"prometheus", "--config.file="+lab.Repo+"/examples/prometheus/prometheus.yml",
		"--storage.tsdb.path=/tmp/prometheus", "--web.listen-address=127.0.0.1:9090")
	l.Run("follow")
	l.N1.AwaitReason("web", "in_place")
	awaitRoute(l, l.N1, "/v1/health", http.StatusOK, `"healthy":true`, `"consul":"ok"`, `"kernel":"ok"`, `"nomad":"ok"`)
	awaitRoute(l, l.N1, "/v1/vip/web", http.StatusOK, `"held":true`, lab.VIP, `"interface":"eth0"`)
	awaitRoute(l, l.N2, "/v1/vip/web", http.StatusServiceUnavailable, `"held":false`)
	awaitRoute(l, l.N1, "/v1/vip/w%1bb", http.StatusNotFound, `"w\x1bb" is not declared: the declared names are web`)
	awaitRoute(l, l.N1, "/", http.StatusNotFound)
	for _, path := range []string{"/v1/health", "/v1/metrics", "/v1/vip/web"} {
		l.Must(lab.Contains(l.N1.Try("busybox wget -O- --post-data=x "+lab.WatcherURL+path).Stderr, "405"))
	}
	awaitAlerts(l)

	l.MoveVIP(nil)
	l.N1.AwaitReason("web", "no_destination")
	awaitMetric(l, l.N1, 1, "nomad_vip_skips_total", `reason="no_destination"`)
	awaitAlerts(l, "NomadVIPNoHolder", "NomadVIPJobStuck")

	l.MoveVIP(l.N2)
	l.AwaitRunning("web", l.N2)
	awaitRoute(l, l.N1, "/v1/vip/web", http.StatusServiceUnavailable)
	awaitRoute(l, l.N2, "/v1/vip/web", http.StatusOK)
	awaitMetric(l, l.N1, 1, "nomad_vip_moves_total", `action="stop"`, `reason="misplaced"`)
	awaitMetric(l, l.N1, 1, "nomad_vip_transitions_total", `vip="web"`, `held="false"`)
	awaitMetric(l, l.N2, 1, "nomad_vip_transitions_total", `vip="web"`, `held="true"`)
	awaitMetric(l, l.N2, 1, "nomad_vip_publish_duration_seconds_count")

	l.N1.CutVRRP()
	for _, h := range l.Clients {
		awaitMetric(l, h, 2, "nomad_vip_claims", `vip="web"`)
		awaitMetric(l, h, 1, "nomad_vip_conflicts_total", `vip="web"`)
		h.Sh("busybox wget -qO /tmp/metrics " + lab.WatcherURL + "/v1/metrics && " + prometheusTools + "promtool check metrics < /tmp/metrics")
	}
	awaitAlerts(l, "NomadVIPTwoHolders")

	l.N1.Drop("tcp dport 9476")
	l.N2.End(lab.ConsulAgent, syscall.SIGKILL)
	awaitAlerts(l, "NomadVIPWatcherSilent", "NomadVIPWatcherCutOff", "NomadVIPNoReadyCandidate")
}

// Both watchers are in the outage, and n2's is also frozen. By the time Nomad
// has given up on that one, n1's has been through as many checks.
func TestWatcherIsRestartedWhenFrozenButNotForAnOutage(t *testing.T) {
	l := start(t, lab.Config{})
	l.AwaitKey("web", l.N1)
	_, _, err := l.Switch.Get("http://" + l.N1.IP + ":9476/v1/health")
	l.Must(lab.Equal(errors.Is(err, syscall.ECONNREFUSED), true))
	steady := l.N1.PID(lab.Watcher)

	l.Servers[0].End(lab.NomadAgent, syscall.SIGKILL)
	l.Servers[0].End(lab.ConsulAgent, syscall.SIGKILL)
	for _, target := range []string{`target="nomad"`, `target="consul"`} {
		l.Await("errors with "+target, func() error {
			failed, err := l.N1.Metric("nomad_vip_errors_total", target)
			up, err2 := l.N1.Metric("nomad_vip_target_up", target)
			return cmp.Or(err, err2, lab.Equal(failed > 0, true), lab.Equal(up, 0))
		})
	}
	frozen := l.N2.PID(lab.Watcher)
	l.N2.Signal(lab.Watcher, syscall.SIGSTOP)
	l.Await("a new watcher on n2", func() error {
		pids := l.N2.PIDs(lab.Watcher)
		return lab.Equal(len(pids) == 1 && pids[0] != frozen, true)
	})
	awaitRoute(l, l.N2, "/v1/vip/web", http.StatusServiceUnavailable, `"held":false`)

	awaitRoute(l, l.N1, "/v1/health", http.StatusOK, `"healthy":true`, `"kernel":"ok"`, `"keepalived_conf":"ok"`)
	_, health, err := l.N1.Get(lab.WatcherURL + "/v1/health")
	l.Must(cmp.Or(err, lab.Equal(strings.Count(health, `"ok"`), 2)))
	awaitRoute(l, l.N1, "/v1/vip/web", http.StatusOK)
	l.Must(lab.Equal(l.N1.PID(lab.Watcher), steady))
}
