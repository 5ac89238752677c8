package inspect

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

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
	"github.com/nomadvip/nomad-vip/internal/vip/monitor"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

// Host is what `doctor` reads of the host that it runs on. What could not be read is
// left empty and named in Unread, so the checks need not handle errors.
type Host struct {
	// Self is nil unless this host is a Nomad client.
	Self *nomad.Node
	// Agent is nil unless this host's agent gave its config.
	Agent *nomad.Agent
	// PluginFiles are the names in plugin_dir; nil if that was not read.
	PluginFiles []string
	// Instances are keepalived's. VIPAware has the commands of their scripts
	// that ask nomad-vip.
	Instances []keepalived.Instance
	Timings   map[string]keepalived.Timing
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

// HostOptions overrules what Reader.Host would find out by itself.
type HostOptions struct {
	NodeID, WatcherAddress string
	Settings               source.Settings
}

// Host reads this host and its cluster. It fails if the agent does not
// answer, or Nomad lets the token read nothing.
func (r *Reader) Host(ctx context.Context, options HostOptions) (Snapshot, error) {
	client := r.nomad
	agent, agentErr := client.Agent(ctx)
	if agentErr != nil && !remote.IsDenied(agentErr) {
		return Snapshot{}, unreadable(client.BlameToken(ctx, agentErr))
	}
	snap := r.servers(ctx)
	if err := cmp.Or(snap.NomadErr, snap.NodesErr); err != nil && agentErr != nil {
		return Snapshot{}, unreadable(client.BlameToken(ctx, err))
	}
	if snap.NomadErr == nil {
		snap.unread("the nodes", snap.NodesErr)
		snap.unread("some or all jobs", snap.JobsErr)
	}
	snap.findSelf(options.NodeID, agent.NodeID)
	if agentErr == nil && !snap.owns(agent) {
		agentErr = errors.New("the agent that answered is another host's: give -nomad-address")
	}
	if snap.unread("the agent's config", agentErr); agentErr == nil {
		snap.Agent = &agent
		snap.readPluginDir()
		snap.readTrackDir()
	}
	var err error
	if snap.Nodes != nil {
		snap.Servers, err = client.Servers(ctx)
		snap.unread("the servers' releases and addresses", err)
		snap.readRPCSources()
	}
	if err := snap.readVIPs(options.Settings); err != nil {
		return Snapshot{}, err
	}
	snap.readHealth(ctx, options.WatcherAddress)
	if i := slices.IndexFunc(snap.Jobs, func(j nomad.Job) bool { return j.Watcher != nil }); i >= 0 {
		snap.Grants, err = client.JobGrants(ctx, snap.Jobs[i].ID)
		snap.unread("the watcher's ACL policies", err)
	}
	return snap, nil
}

func (snap *Snapshot) unread(what string, err error) {
	if err != nil {
		snap.Unread = append(snap.Unread, Gap{What: what, Why: err.Error()})
	}
}

// findSelf finds this host's node by the given ID, or else by the host's name.
// The agent's own ID only breaks a tie, since NOMAD_ADDR may lead to any agent.
func (snap *Snapshot) findSelf(id, agentsID string) {
	hostname, _ := os.Hostname()
	for i, n := range snap.Nodes {
		named := id == "" && n.Attributes["unique.hostname"] == hostname
		if n.ID == id || named && (n.ID == agentsID || snap.Self == nil || !snap.Self.Ready) {
			snap.Self = &snap.Nodes[i]
		}
	}
	if snap.Self == nil && id != "" {
		snap.unread("this node", fmt.Errorf("no node with the ID %q was read", id))
	}
}

// owns reports whether the agent runs on this host, as far as can be told.
func (snap *Snapshot) owns(agent nomad.Agent) bool {
	if snap.Self != nil && snap.Self.ID == agent.NodeID || snap.Nodes == nil {
		return true
	}
	addrs, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(addrs, func(a net.Addr) bool {
		prefix, _ := netip.ParsePrefix(a.String())
		return prefix.Addr() == addressIn(agent.Advertised["http"])
	})
}

func (snap *Snapshot) readPluginDir() {
	if snap.Agent.NodeID == "" {
		return
	}
	entries, err := os.ReadDir(snap.Agent.PluginDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		snap.unread("plugin_dir", err)
		return
	}
	snap.PluginFiles = []string{}
	for _, e := range entries {
		snap.PluginFiles = append(snap.PluginFiles, e.Name())
	}
}

func (snap *Snapshot) readTrackDir() {
	if snap.trackDir() == "" {
		return
	}
	info, err := os.Stat(snap.trackDir())
	if snap.NoTrackDir = errors.Is(err, fs.ErrNotExist) || err == nil && !info.IsDir(); !snap.NoTrackDir {
		snap.unread("track_dir", err)
	}
}

// readRPCSources asks the kernel's routes. Connecting a UDP socket sends nothing.
func (snap *Snapshot) readRPCSources() {
	const anyPort = 4647
	for _, server := range snap.Servers {
		conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(server.Address, anyPort)))
		if err == nil { // with no route there is no source
			snap.RPCSources = append(snap.RPCSources, addressIn(conn.LocalAddr().String()))
			_ = conn.Close()
		}
	}
}

// readVIPs reads keepalived's config and the kernel. It fails only on bad flags.
func (snap *Snapshot) readVIPs(settings source.Settings) error {
	flagged := settings.Declares()
	blocks := snap.pluginBlocks()
	asPlugin := !flagged && !settings.Qualifies() && len(blocks) > 0
	if asPlugin {
		settings = blocks[0].Settings
	}
	config, _, confErr := keepalived.Read(cmp.Or(settings.KeepalivedConf, keepalived.DefaultFile()), settings.ConfigID)
	if settings.KeepalivedConf != "" || !errors.Is(confErr, fs.ErrNotExist) {
		snap.unread("keepalived's config", confErr)
	}
	snap.Instances, snap.Timings, snap.VIPAware = config.Instances, config.Timings, map[string]bool{}
	for _, in := range snap.Instances {
		for _, script := range in.Scripts {
			if _, seen := snap.VIPAware[script.Command]; !seen {
				snap.VIPAware[script.Command] = asksNomadVIP(script.Command)
			}
		}
	}

	var vips []vip.VIP
	files, err := source.New(settings)
	if err == nil {
		vips, _, err = files.Load()
	}
	if err != nil && flagged {
		return err
	}
	if err == nil && asPlugin {
		snap.InFiles = append([]vip.VIP{}, vips...)
	}
	if snap.Self != nil && !flagged && len(snap.Self.VIPs()) > 0 {
		vips = declared(*snap.Self)
	}
	snap.readKernel(vips)
	return nil
}

func (snap *Snapshot) readKernel(vips []vip.VIP) {
	sockets, err := kernel.ReadVRRP()
	snap.unread("whether keepalived runs", err)
	snap.NoKeepalived = err == nil && sockets == ""

	strict := slices.Clone(vips)
	for i := range strict {
		strict[i].RequireKeepalived = true
	}
	reading, err := monitor.ReadOnce(strict)
	if snap.unread("this host's addresses", err); err == nil {
		for _, v := range vips {
			state, _ := reading.Find(v.Name)
			state.VIP = v
			snap.Local = append(snap.Local, state)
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
