package watcher

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

// nodeOnLoopback declares a VIP that every host holds.
const nodeOnLoopback = `{"ID": "id1", "Name": "n1", "Drivers": {"vip": {"Healthy": true,
	"Attributes": {"vip.web.addresses": "127.0.0.1", "vip.web.interface": "lo"}}}}`

func newDaemon(t *testing.T) (*rig, *fakeNomad, *fakeConsul) {
	t.Parallel()
	nomad, client := newNomad(t)
	consul, store := newConsul(t)
	return newRig(t, Config{Nomad: client, Consul: store, NodeName: "n1", StateFile: filepath.Join(t.TempDir(), "vips.json")}), nomad, consul
}

func (r *rig) declare(settings source.Settings) {
	var err error
	if r.Source, err = source.New(settings); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) awaitSaved(name string) {
	r.t.Helper()
	awaitText(r.t, "the state file", func() string { data, _ := os.ReadFile(r.StateFile); return string(data) }, name)
}

func TestHungConsulDoesNotHoldUpFollowing(t *testing.T) {
	r, nomad, consul := newDaemon(t)
	consul.inject("", hangUntil(nil))
	nomad.setAllocations(wireAllocation("web", strictly))
	r.start(r.run)
	nomad.awaitCalls(t, "PUT /v1/allocation/web/stop", 1)
}

func TestHungNomadDoesNotHoldUpPublishing(t *testing.T) {
	r, nomad, consul := newDaemon(t)
	nomad.inject("", hangUntil(nil))
	r.NodeName, r.NodeMeta = "", true
	r.declare(source.Settings{VIPs: []string{"web=127.0.0.1@lo"}})
	r.start(r.run)
	host, _ := os.Hostname()
	consul.await(t, "web/holder", host+" by session-1")
}

func TestVIPsComeFromTheAttributesAndOutlastNomad(t *testing.T) {
	r, nomad, consul := newDaemon(t)
	nomad.set("/v1/node/id1", `{"ID": "id1", "Name": "n1"}`)
	stop := r.start(r.run)
	r.awaitLog("load the plugin, or give the watcher -vip")

	nomad.set("/v1/node/id1", nodeOnLoopback)
	consul.await(t, "web/holder", "n1 by session-1")
	r.awaitSaved("web")
	stop()

	nomad.inject("", down)
	r.start(r.run)
	consul.await(t, "web/holder", "n1 by session-2")
}

func TestCrashedPluginUndeclaresNothing(t *testing.T) {
	r, nomad := newFollower(t)
	r.read(absent("web"))
	r.start(r.follow)
	if _, err := r.declared.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	nomad.set("/v1/node/id1", `{"ID": "id1", "Name": "renamed", "Drivers": {"vip": {"Healthy": false}}}`)
	awaitText(t, "the name", func() string { self, _ := r.identity.Get(); return self.name }, "renamed")
	nomad.setAllocations(wireAllocation("later", follows))
	r.awaitReason("later", "stuck", "no_destination")
	if declared, _ := r.declared.Get(); len(declared.VIPs) != 1 {
		t.Errorf("declared: %v", declared.VIPs)
	}
}

func TestLastGoodSetOutlastsARestartOnABrokenConfig(t *testing.T) {
	r, _, _ := newDaemon(t)
	conf := filepath.Join(t.TempDir(), "keepalived.conf")
	write := func(text string) {
		if err := os.WriteFile(conf, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("vrrp_instance web {\n virtual_ipaddress {\n 192.0.2.100\n }\n}\n")
	r.declare(source.Settings{KeepalivedConf: conf})
	stop := r.start(r.run)
	r.awaitSaved("web")
	stop()

	write("vrrp_instance web {\n")
	successor := newRig(t, r.Config)
	successor.start(successor.run)
	successor.awaitLog("vip changed: vip=web")
}

func TestTakenPortIsAnErrorWithTheFix(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	err = Run(t.Context(), newRig(t, Config{HTTPAddress: taken.Addr().String()}).Config)
	if err == nil || !strings.Contains(err.Error(), "address already in use: give another -http-address") {
		t.Errorf("got %v", err)
	}
}
