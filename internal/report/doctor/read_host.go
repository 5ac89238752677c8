package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
	"github.com/nomadvip/nomad-vip/internal/vip/monitor"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

// Host is one host and its cluster at one moment. What could not be read is
// left empty and named in Unread, so the checks need not handle errors.
type Host struct {
	snapshot.Cluster
	// ServersErr says why the Cluster is empty, though the agent answers.
	ServersErr error
	// Self is nil unless this host is a Nomad client.
	Self *nomad.Node
	// Agent is nil unless this host's agent gave its config.
	Agent *nomad.Agent
	// PluginFiles are the names in plugin_dir; nil if that was not read.
	PluginFiles []string
	// Instances are keepalived's. VIPAware has the commands of their scripts
	// that ask nomad-vip.
	Instances []keepalived.Instance
	VIPAware  map[string]bool
	// Local has this host's VIPs as its kernel shows them. One whose address is here
	// without keepalived is Orphaned, even if the VIP does not require keepalived.
	Local []vip.State
	// InFiles is what the plugin's settings declare as the files are now; nil if that is not known.
	InFiles []vip.VIP
	// NoKeepalived and NoTrackDir are false if that could not be checked.
	NoKeepalived, NoTrackDir bool
	// Servers are Nomad's, and RPCSources the addresses from which this host reaches them.
	Servers    []nomad.Server
	RPCSources []netip.Addr
	// Health is the watcher's; HealthErr says why it is nil.
	Health    *Health
	HealthErr error
	// Grants is what the watcher's job may do; nil if unknown or unlimited.
	Grants *nomad.Grants
	Unread []Gap
}

// HostOptions overrules what ReadHost would find out by itself.
type HostOptions struct {
	NodeID, WatcherAddress string
	Settings               source.Settings
}

// ReadHost reads this host and its cluster. It fails if the agent does not
// answer, or Nomad lets the token read nothing.
func ReadHost(ctx context.Context, client *nomad.Client, options HostOptions) (Host, error) {
	agent, agentErr := client.Agent(ctx)
	if agentErr != nil && !snapshot.Denied(agentErr) {
		return Host{}, snapshot.Unreadable(client.BlameToken(ctx, agentErr))
	}
	var h Host
	var nodesErr error
	h.Cluster, nodesErr, h.ServersErr = snapshot.NewReader(client, nil).NodesAndJobs(ctx)
	if err := cmp.Or(h.ServersErr, nodesErr); err != nil && agentErr != nil {
		return Host{}, snapshot.Unreadable(client.BlameToken(ctx, err))
	}
	h.Now = time.Now()
	if h.ServersErr != nil {
		h.Cluster = snapshot.Cluster{Now: h.Now, JobsErr: h.ServersErr}
	} else {
		h.unread("the nodes", nodesErr)
		h.unread("some or all jobs", h.JobsErr)
	}

	h.findSelf(options.NodeID, agent.NodeID)
	if agentErr == nil && !h.owns(agent) {
		agentErr = errors.New("the agent that answered is another host's: give -nomad-address")
	}
	if h.unread("the agent's config", agentErr); agentErr == nil {
		h.Agent = &agent
		h.readPluginDir()
		h.readTrackDir()
	}
	if h.Nodes != nil {
		var err error
		h.Servers, err = client.Servers(ctx)
		h.unread("the servers' releases and addresses", err)
		h.readRPCSources()
	}
	if err := h.readVIPs(options.Settings); err != nil {
		return Host{}, err
	}
	h.readHealth(ctx, options.WatcherAddress)
	if i := slices.IndexFunc(h.Jobs, func(j nomad.Job) bool { return j.Watcher != nil }); i >= 0 {
		var err error
		h.Grants, err = client.JobGrants(ctx, h.Jobs[i].ID)
		h.unread("the watcher's ACL policies", err)
	}
	return h, nil
}

func (h *Host) unread(what string, err error) {
	if err != nil {
		h.Unread = append(h.Unread, Gap{What: what, Why: err.Error()})
	}
}

// findSelf finds this host's node by the given ID, or else by the host's name.
// The agent's own ID only breaks a tie, since NOMAD_ADDR may lead to any agent.
func (h *Host) findSelf(id, agentsID string) {
	hostname, _ := os.Hostname()
	for i, n := range h.Nodes {
		named := id == "" && n.Attributes["unique.hostname"] == hostname
		if n.ID == id || named && (n.ID == agentsID || h.Self == nil || !h.Self.Ready) {
			h.Self = &h.Nodes[i]
		}
	}
	if h.Self == nil && id != "" {
		h.unread("this node", fmt.Errorf("no node with the ID %q was read", id))
	}
}

// owns reports whether the agent runs on this host, as far as can be told.
func (h *Host) owns(agent nomad.Agent) bool {
	if h.Self != nil && h.Self.ID == agent.NodeID || h.Nodes == nil {
		return true
	}
	addrs, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(addrs, func(a net.Addr) bool {
		prefix, _ := netip.ParsePrefix(a.String())
		return prefix.Addr() == snapshot.AddressIn(agent.Advertised["http"])
	})
}

func (h *Host) readPluginDir() {
	if h.Agent.NodeID == "" {
		return
	}
	entries, err := os.ReadDir(h.Agent.PluginDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.unread("plugin_dir", err)
		return
	}
	h.PluginFiles = []string{}
	for _, e := range entries {
		h.PluginFiles = append(h.PluginFiles, e.Name())
	}
}

func (h *Host) readTrackDir() {
	if h.trackDir() == "" {
		return
	}
	info, err := os.Stat(h.trackDir())
	if h.NoTrackDir = errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir(); !h.NoTrackDir {
		h.unread("track_dir", err)
	}
}

// readRPCSources asks the kernel's routes. Connecting a UDP socket sends nothing.
func (h *Host) readRPCSources() {
	const anyPort = 4647
	for _, server := range h.Servers {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(server.Address, anyPort)))
		if err == nil { // with no route there is no source
			h.RPCSources = append(h.RPCSources, snapshot.AddressIn(conn.LocalAddr().String()))
			_ = conn.Close()
		}
	}
}

// readVIPs reads keepalived's config and the kernel. It fails only on bad flags.
func (h *Host) readVIPs(settings source.Settings) error {
	flagged := settings.Declares()
	blocks := h.pluginBlocks()
	asPlugin := !flagged && !settings.Qualifies() && len(blocks) > 0
	if asPlugin {
		settings = blocks[0].Settings
	}
	config, _, confErr := keepalived.Read(cmp.Or(settings.KeepalivedConf, keepalived.DefaultFile()), settings.ConfigID)
	if settings.KeepalivedConf != "" || !errors.Is(confErr, fs.ErrNotExist) {
		h.unread("keepalived's config", confErr)
	}
	h.Instances, h.VIPAware = config.Instances, map[string]bool{}
	for _, in := range h.Instances {
		for _, script := range in.Scripts {
			if _, seen := h.VIPAware[script.Command]; !seen {
				h.VIPAware[script.Command] = asksNomadVIP(script.Command)
			}
		}
	}

	var vips []vip.VIP
	declared, err := source.New(settings)
	if err == nil {
		vips, _, err = declared.Load()
	}
	if err != nil && flagged {
		return err
	}
	if err == nil && asPlugin {
		h.InFiles = append([]vip.VIP{}, vips...)
	}
	if h.Self != nil && !flagged && len(snapshot.VIPsOf(*h.Self)) > 0 {
		vips = nil
		for _, s := range snapshot.VIPsOf(*h.Self) {
			vips = append(vips, s.VIP)
		}
	}
	h.readKernel(vips)
	return nil
}

func (h *Host) readKernel(vips []vip.VIP) {
	sockets, err := kernel.ReadVRRP()
	h.unread("whether keepalived runs", err)
	h.NoKeepalived = err == nil && sockets == ""

	strict := slices.Clone(vips)
	for i := range strict {
		strict[i].RequireKeepalived = true
	}
	reading, err := monitor.ReadOnce(strict)
	if h.unread("this host's addresses", err); err == nil {
		for _, v := range vips {
			state, _ := reading.Find(v.Name)
			state.VIP = v
			h.Local = append(h.Local, state)
		}
	}
}

// asksNomadVIP reports whether a command, or the script that it runs, names nomad-vip.
func asksNomadVIP(command string) bool {
	const longestScript = 64 << 10
	program, _, _ := strings.Cut(command, " ")
	var script []byte
	if info, err := os.Stat(program); err == nil && info.Mode().IsRegular() && info.Size() <= longestScript {
		script, _ = os.ReadFile(program) // a script that cannot be read counts as one that does not
	}
	return strings.Contains(command+string(script), "nomad-vip")
}
