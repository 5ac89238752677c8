package watcher

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func (r *rig) expectAnswer(method, path string, code int, body string) {
	r.t.Helper()
	if got := r.request(method, path); got.Code != code || !strings.Contains(got.Body.String(), body) {
		r.t.Errorf("%s %s: got %d %s, want %d %s", method, path, got.Code, got.Body, code, body)
	}
}

func TestRoutes(t *testing.T) {
	r := newRig(t, Config{})
	r.expectAnswer(http.MethodGet, "/v1/vip/web", 503, "not known yet")
	renamed := holding("web")
	renamed.FormerNames = []string{"www"}
	r.read(renamed, absent("VI_1"))
	for _, c := range []struct {
		method, path string
		code         int
		body         string
	}{
		{"GET", "/v1/vip/web", 200, `{"name":"web","addresses":["192.0.2.100"],"held":true,"reason":"held","interface":"eth0"}`},
		{"GET", "/v1/vip/www", 200, `"name":"web"`},
		{"HEAD", "/v1/vip/web", 200, ""},
		{"GET", "/v1/vip/VI.1", 503, `"held":false,"reason":"absent"`},
		{"GET", "/v1/vip/%1b[2J", 404, `VIP "\x1b[2J" is not declared: the declared names are web, VI_1`},
		{"GET", "/v1/metrics", 200, "nomad_vip_held{vip=\"VI_1\"} 0\nnomad_vip_held{vip=\"web\"} 1\n"},
		{"GET", "/v1/metrics", 200, `nomad_vip_build_info{version="1.2.3"} 1`},
		{"PUT", "/v1/vip/web", 405, ""},
		{"POST", "/v1/health", 405, ""},
		{"GET", "/debug/pprof/", 404, ""},
	} {
		r.expectAnswer(c.method, c.path, c.code, c.body)
	}
}

func TestOnlyAStalledLoopIsUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{})
		r.health.beat("publish")
		r.health.reporter(targetNomad, "read")(nil)
		r.health.reporter(targetConsul, "write")(errors.New("refused"))
		r.expectAnswer(http.MethodGet, "/v1/health", 200, `{"healthy":true,"stalled":[],"targets":{"consul":"refused","nomad":"ok"}}`)

		time.Sleep(stalledAfter + time.Second)
		r.health.beat("follow")
		r.expectAnswer(http.MethodGet, "/v1/health", 503, `"healthy":false,"stalled":["publish"]`)
	})
}

func TestBrokenKeepalivedConfShowsInHealth(t *testing.T) {
	r := newRig(t, Config{})
	for _, c := range []struct {
		declared vip.Declaration
		targets  string
	}{
		{vip.Declaration{}, `{"kernel":"ok"}`},
		{vip.Declaration{Origin: "k.conf", Problem: "k.conf:3: no }"}, `{"keepalived_conf":"k.conf:3: no }","kernel":"ok"}`},
		{vip.Declaration{}, `{"keepalived_conf":"ok","kernel":"ok"}`},
	} {
		r.health.noteRead(c.declared, nil)
		r.expectAnswer(http.MethodGet, "/v1/health", 200, `"targets":`+c.targets)
	}
}

func TestEachCauseIsLoggedOnce(t *testing.T) {
	r := newRig(t, Config{})
	read, write := r.health.reporter(targetConsul, "read"), r.health.reporter(targetConsul, "write")
	read(errors.New("refused on port 1"))
	read(errors.New("refused on port 2"))
	write(errors.New("refused on port 3"))
	write(&remote.Denied{System: "Consul", Rule: "a rule"})
	read(nil)
	write(&remote.Denied{System: "Consul", Rule: "a rule"})
	r.awaitMetric(`nomad_vip_target_up{target="consul"} 0`)
	write(nil)
	write(nil)
	for _, text := range []string{"refused", "a rule", "succeed again"} {
		r.expectLoggedOnce(text)
	}
	r.awaitMetric(`nomad_vip_errors_total{target="consul"} 5`)
}

func TestTransitionsCountAFlapBetweenTwoLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{})
		r.start(r.metrics.countTransitions)
		r.read(absent("web"))
		for range 2 {
			time.Sleep(time.Second)
			r.read(gaining("web"))
		}
		r.awaitMetric(`nomad_vip_transitions_total{held="true",vip="web"} 2`)
		r.awaitMetric(`nomad_vip_transitions_total{held="false",vip="web"} 1`)
	})
}
