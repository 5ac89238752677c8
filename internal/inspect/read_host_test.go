package inspect

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

func TestFindingThisHostsNode(t *testing.T) {
	hostname, _ := os.Hostname()
	named := func(name, host string, ready bool) nomad.Node {
		n := bareNode(name)
		n.Attributes["unique.hostname"], n.Ready = host, ready
		return n
	}
	nodes := []nomad.Node{named("old", hostname, false), named("a", hostname, true), named("b", hostname, true), named("far", hostname+"x", true)}
	for _, c := range []struct{ flag, agent, want string }{
		{"", "", "a"}, {"", "id-b", "b"}, {"", "id-far", "a"}, {"id-far", "id-a", "far"},
	} {
		h := Snapshot{Nodes: nodes}
		if h.findSelf(c.flag, c.agent); h.Self.Name != c.want {
			t.Errorf("%+v: got %s", c, h.Self.Name)
		}
	}
}

func TestAJobCannotPointTheHealthRequestElsewhere(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, ":1": true, "0.0.0.0:1": true, "localhost:1": true,
		"": false, "192.0.2.1:1": false, "example.com:1": false, "127.0.0.1:${NOMAD_PORT_http}": false, "localhost:1@example.com": false,
	} {
		if isLocal(address) != want {
			t.Errorf("isLocal(%q) is not %t", address, want)
		}
	}
}

func TestHealthMustComeFromAWatcher(t *testing.T) {
	for body, want := range map[string]bool{`{"stalled":["follow"],"targets":{}}`: true, "{}": false, "<html>": false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
			fmt.Fprint(w, body)
		}))
		if health, err := getHealth(t.Context(), server.Listener.Addr().String()); (health != nil) != want || (err == nil) != want {
			t.Errorf("%s: got %v, %v", body, health, err)
		}
		server.Close()
	}
}

func TestReadingKeepalivedsScripts(t *testing.T) {
	dir := t.TempDir()
	script, conf := filepath.Join(dir, "check.sh"), filepath.Join(dir, "keepalived.conf")
	for path, text := range map[string]string{
		script: "nomad-vip check web || exit 0\n",
		conf: "vrrp_script a {\nscript \"" + script + " 80\"\n}\nvrrp_script b {\nscript \"pidof haproxy\"\n}\n" +
			"vrrp_instance web {\ninterface eth0\nvirtual_router_id 1\nvirtual_ipaddress {\n192.0.2.100\n}\ntrack_script {\na\nb\n}\n}\n",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	h := Snapshot{}
	h.Host = Host{Agent: &nomad.Agent{Plugins: []nomad.PluginBlock{{Label: "nomad-vip", Settings: source.Settings{KeepalivedConf: conf}}}}}
	if err := h.readVIPs(source.Settings{}); err != nil || len(h.Unread) > 0 {
		t.Fatal(err, h.Unread)
	}
	if len(h.Local) != 1 || h.Local[0].Name != "web" || len(h.VIPAware) != 2 || !h.VIPAware[script+" 80"] || h.VIPAware["pidof haproxy"] {
		t.Errorf("got %v and %v", h.Local, h.VIPAware)
	}
}
