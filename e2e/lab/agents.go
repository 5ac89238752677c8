package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

// Where a host has nomad-vip and its Nomad config.
const (
	Binary     = "/usr/local/bin/nomad-vip"
	PluginDir  = "/opt/nomad/data/plugins"
	NomadDir   = "/opt/nomad/config"
	ClientConf = NomadDir + "/client.hcl"
	TrackDir   = "/run/nomad-vip/track"
)

// rootToken has every right in the lab's Nomad.
const rootToken = "00000000-1111-2222-3333-444444444444"

func (h *Host) isClient() bool { return slices.Contains(h.lab.Clients, h) }
func (h *Host) isServer() bool { return slices.Contains(h.lab.Servers, h) }

// store writes a file on the host's disk, whether or not it is on.
func (h *Host) store(path, text string) {
	h.lab.Must(os.MkdirAll(filepath.Dir(h.dir+path), 0o755))
	h.lab.Must(os.WriteFile(h.dir+path, []byte(text), 0o644))
}

// install fills the disk of a host that has yet to boot.
func (h *Host) install() {
	l := h.lab
	h.store(NomadDir+"/lab.hcl", h.nomadConfig())
	h.store("/opt/consul/config/lab.hcl", h.consulConfig())
	if l.config.Secure {
		h.installTLS()
	}
	if h.isServer() {
		h.store(NomadDir+"/server.hcl", ForThisNomad(l.config.Server))
	}
	if !h.isClient() {
		return
	}
	h.store(ClientConf, ForThisNomad(l.config.Client))
	h.store(KeepalivedConf, l.config.Keepalived)
	l.Must(copyProgram(l.config.Binary, h.dir+Binary))
	l.Must(os.MkdirAll(h.dir+PluginDir, 0o755))
	l.Must(os.Chmod(filepath.Dir(h.dir+PluginDir), 0o700)) // data_dir, as Nomad makes it
	for _, name := range []string{"nomad-vip", "nomad-vip-device"} {
		if strings.Contains(l.config.Client, `plugin "`+name+`"`) {
			l.Must(os.Symlink(Binary, filepath.Join(h.dir, PluginDir, name)))
		}
	}
}

// ForThisNomad leaves the rpc block out of an agent's config where the examples say to.
func ForThisNomad(config string) string {
	if refusesRPCBlock() {
		return regexp.MustCompile(`(?ms)^rpc \{.*?^\}`).ReplaceAllString(config, "")
	}
	return config
}

var refusesRPCBlock = sync.OnceValue(func() bool {
	version, _ := exec.Command("nomad", "version").Output() // if it cannot run, no agent will start
	return regexp.MustCompile(`^Nomad v1\.\d\.`).Match(version)
})

// serverList leaves out the host, if one is given. An agent that can join itself
// stops retrying, and stays alone if it has started while its link was down.
func (l *Lab) serverList(without *Host) string {
	ips := []string{}
	for _, s := range l.Servers {
		if s != without {
			ips = append(ips, s.IP)
		}
	}
	list, _ := json.Marshal(ips)
	return string(list)
}

// nomadConfig is what the lab adds to the examples.
func (h *Host) nomadConfig() string {
	config := fmt.Sprintf(`
name                 = %q
data_dir             = "/opt/nomad/data"
disable_update_check = true
advertise {
  http = %[2]q
  rpc  = %[2]q
  serf = %[2]q
}
acl { enabled = true }
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}
`, h.Name, h.IP)
	if h.isServer() {
		config += fmt.Sprintf(`
server {
  bootstrap_expect = %d
  server_join {
    retry_join     = %s
    retry_interval = "1s"
  }
}
`, len(h.lab.Servers), h.lab.serverList(h))
	}
	if h.isClient() {
		config += fmt.Sprintf(`
client {
  servers           = %s
  network_interface = "eth0"
  cpu_total_compute = 20000
  cni_path          = "/usr/lib/cni"
  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean"
    "driver.allowlist"     = "exec,raw_exec,vip"
  }
  gc_disk_usage_threshold  = 100
  gc_inode_usage_threshold = 100
  chroot_env {
%s  }
}
plugin "raw_exec" {
  config { enabled = true }
}
`, h.lab.serverList(nil), chrootEnv())
	}
	return config
}

// chrootEnv has only what the examples run. The default would copy gigabytes
// for each task.
var chrootEnv = sync.OnceValue(func() string {
	return ChrootEntries(Binary, "/bin/busybox", "/usr/sbin/haproxy", "/bin/sh", "/bin/grep", "/etc/passwd", "/etc/group", "/etc/ld.so.cache")
})

// ChrootEntries returns the lines of a chroot_env block for these files, and the libraries that they need.
func ChrootEntries(files ...string) (lines string) {
	linked, _ := exec.Command("ldd", files...).Output() // it fails for what is no dynamic program
	files = append(files, regexp.MustCompile(`/\S+\.so[.\d]*`).FindAllString(string(linked), -1)...)
	slices.Sort(files)
	for _, file := range slices.Compact(files) {
		lines += fmt.Sprintf("    %q = %[1]q\n", file)
	}
	return lines
}

func (h *Host) consulConfig() string {
	config := fmt.Sprintf(`
node_name            = %q
data_dir             = "/opt/consul/data"
bind_addr            = %q
client_addr          = "0.0.0.0"
retry_join           = %s
retry_interval       = "1s"
disable_update_check = true
disable_coordinates  = true
ports { dns = -1 }
performance { raft_multiplier = 1 }
`, h.Name, h.IP, h.lab.serverList(h))
	if h.isServer() {
		config += fmt.Sprintf("server = true\nbootstrap_expect = %d\n", len(h.lab.Servers))
	}
	return config
}

func (h *Host) startAgents() {
	if !h.lab.config.NoConsul {
		h.StartConsul()
	}
	if !h.lab.config.NoNomad {
		h.StartNomad()
	}
}

// StartNomad starts the host's agent. It is never a -dev agent, whose short
// delays hide the races that matter here.
func (h *Host) StartNomad() {
	h.lab.Note(h.Name + ": start nomad")
	h.Spawn("nomad", "nomad", "agent", "-config", NomadDir)
}

// StartConsul starts the host's agent.
func (h *Host) StartConsul() {
	h.lab.Note(h.Name + ": start consul")
	// With ACLs on, a Consul 1.7.3 client that starts slowly panics, which is exit code 2.
	h.Spawn("consul", "sh", "-c", "while consul agent -config-dir /opt/consul/config; [ $? = 2 ]; do :; done")
}

// dialServer connects to the port on the first server that takes the call.
func (l *Lab) dialServer(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	err := errors.New("no server is on")
	for _, s := range l.Servers {
		var conn net.Conn
		if conn, err = s.Dial(ctx, network, "127.0.0.1:"+port); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

func (l *Lab) connect() {
	transport := &http.Transport{DialContext: l.dialServer, DialTLSContext: l.dialServerTLS, DisableKeepAlives: true}
	client := &http.Client{Timeout: 15 * time.Second, Transport: transport}
	toNomad := nomad.Config{Address: "http://server:4646", SecretID: rootToken, HttpClient: client}
	toConsul := consul.Config{Address: "server:8500", HttpClient: client}
	if l.config.Secure {
		toNomad.Address, toConsul.Address, toConsul.Token = "https://server:4646", "https://server:8501", consulRootToken
	}
	var err error
	l.Nomad, err = nomad.NewClient(&toNomad)
	l.Must(err)
	l.Consul, err = consul.NewClient(&toConsul)
	l.Must(err)
}

// NomadClient returns a client with full rights that talks only to this host's agent, without TLS.
func (h *Host) NomadClient(timeout time.Duration) *nomad.Client {
	transport := &http.Transport{DialContext: h.Dial, DisableKeepAlives: true}
	client, err := nomad.NewClient(&nomad.Config{Address: "http://127.0.0.1:4646", SecretID: rootToken, HttpClient: &http.Client{Timeout: timeout, Transport: transport}})
	h.lab.Must(err)
	return client
}

func (l *Lab) awaitConsul() {
	l.Await("every host in Consul's catalog", func() error {
		nodes, _, err := l.Consul.Catalog().Nodes(nil)
		return errors.Join(err, Equal(len(nodes), len(l.Hosts())))
	})
}

func (l *Lab) awaitNomadServers() {
	l.Await("Nomad's ACL bootstrap", func() error {
		if _, _, err := l.Nomad.ACLTokens().BootstrapOpts(rootToken, nil); err == nil {
			return nil
		}
		_, _, err := l.Nomad.ACLTokens().Self(nil) // an earlier try may have gone through
		return err
	})
	l.Await("Nomad's keyring", func() error {
		keys, _, err := l.Nomad.Keyring().List(nil)
		return errors.Join(err, Equal(len(keys) > 0, true))
	})
}
