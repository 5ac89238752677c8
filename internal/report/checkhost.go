package report

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func serversUnreachable(h Host) []Finding {
	if h.ServersErr == nil {
		return nil
	}
	return []Finding{broken("the agent answers, but its servers do not: "+h.ServersErr.Error(),
		"restore Nomad's quorum, or the way to it; until then gates open, but no job moves")}
}

// isOurs guesses, since a plugin file may have any name.
func isOurs(name string) bool { return strings.Contains(name, "vip") }

// pluginBlocks returns the agent's plugin blocks that are meant for nomad-vip.
func (h Host) pluginBlocks() []nomadapi.PluginBlock {
	if h.Agent == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(h.Agent.Plugins), func(b nomadapi.PluginBlock) bool {
		return !isOurs(b.Label) && !b.Settings.Declares()
	})
}

func pluginNotLoaded(h Host) []Finding {
	if h.Self == nil || h.Self.Driver != nil {
		return nil
	}
	var labels []string
	for _, block := range h.pluginBlocks() {
		labels = append(labels, block.Label)
	}
	files := slices.DeleteFunc(slices.Clone(h.PluginFiles), func(name string) bool { return !isOurs(name) })
	wantsDriver := slices.ContainsFunc(labels, func(label string) bool { return !strings.HasSuffix(label, "-device") })
	// Devices and meta do without the driver, and so does a client that is no candidate.
	otherwise := len(published(*h.Self)) > 0
	bystander := len(labels)+len(files)+len(h.Local) == 0 && len(h.candidates()) > 0
	if otherwise && !wantsDriver || bystander {
		return nil
	}

	const restart = ", and restart the agent"
	seen, fix := h.Self.Name+" has no vip driver", `put nomad-vip in plugin_dir, add plugin "nomad-vip" {} to the agent's config`+restart
	matched := slices.ContainsFunc(labels, func(label string) bool { return slices.Contains(h.PluginFiles, label) })
	switch {
	case h.PluginFiles == nil:
	case matched && h.excludesDriver():
		seen, fix = seen+": the client's options exclude it", `allow "vip" in driver.allowlist and driver.denylist`+restart
	case matched:
		seen, fix = seen+", though its block and its file are there", "make the file executable, restart the agent, and look for nomad-vip in its log"
	case len(files) > 0 && len(labels) > 0:
		seen += fmt.Sprintf(": the plugin block is labelled %q, but the file in %s is %q", labels[0], h.Agent.PluginDir, files[0])
		fix = fmt.Sprintf("label the block %q", files[0]) + restart
	case len(files) > 0:
		seen += fmt.Sprintf(": %s has %q, but the agent has no plugin block for it", h.Agent.PluginDir, files[0])
		fix = fmt.Sprintf("add plugin %q {} to the agent's config", files[0]) + restart
	case len(labels) > 0:
		seen += fmt.Sprintf(": %s has no file %q", h.Agent.PluginDir, labels[0])
		fix = "copy or link nomad-vip there by that name" + restart
	default:
		seen += fmt.Sprintf(": there is no plugin block, and no file in %s", h.Agent.PluginDir)
	}
	return []Finding{broken(seen, fix)}
}

func (h Host) excludesDriver() bool {
	lists := func(option string) bool {
		return slices.Contains(strings.Fields(strings.ReplaceAll(h.Agent.Options[option], ",", " ")), attribute.Driver)
	}
	return h.Agent.Options["driver.allowlist"] != "" && !lists("driver.allowlist") || lists("driver.denylist")
}

func pluginUnhealthy(h Host) []Finding {
	if h.Self == nil || h.Self.Driver == nil || h.Self.Driver.Healthy {
		return nil
	}
	return []Finding{broken(fmt.Sprintf("the vip driver on %s says: %s", h.Self.Name, h.Self.Driver.HealthDescription),
		"mend what it names; `nomad-vip list` tries the same file at once, and no restart is needed")}
}

func noVIPs(h Host) []Finding {
	if h.Nodes == nil || len(h.candidates()) > 0 {
		return nil
	}
	return []Finding{broken("no ready node declares a VIP",
		"on each host that runs keepalived, load the plugin and give keepalived.conf a vrrp_instance, or the plugin block vips")}
}

// vipDisagreement finds a name with several sets of addresses, and a set with several names.
func vipDisagreement(h Host) []Finding {
	views := map[string]map[string][]string{} // the nodes, by the subject and by what they say of it
	note := func(subject, says, node string) {
		if views[subject] == nil {
			views[subject] = map[string][]string{}
		}
		views[subject][says] = append(views[subject][says], node)
	}
	for _, n := range h.candidates() {
		names := map[string][]string{} // one node may have an address in several VIPs
		for _, s := range published(n) {
			addresses := vip.JoinAddresses(slices.SortedFunc(slices.Values(s.Addresses), netip.Addr.Compare))
			note("VIP "+s.Name, addresses, n.Name)
			names[addresses] = append(names[addresses], s.Name)
		}
		for addresses, list := range names {
			note(addresses, "named "+strings.Join(list, " and "), n.Name)
		}
	}
	var findings []Finding
	for _, subject := range slices.Sorted(maps.Keys(views)) {
		var sides []string
		for _, says := range slices.Sorted(maps.Keys(views[subject])) {
			sides = append(sides, says+" on "+vip.Abridge(views[subject][says]))
		}
		if len(sides) > 1 {
			findings = append(findings, broken(subject+" is "+strings.Join(sides, ", but "),
				"give each VIP the same name and addresses on all its nodes, in keepalived.conf or the plugin block"))
		}
	}
	return findings
}

func vipAsNodeAddress(h Host) []Finding {
	names := map[netip.Addr]string{}
	for _, s := range h.Local {
		for _, addr := range s.Addresses {
			names[addr] = s.Name
		}
	}
	var findings []Finding
	look := func(address, use, fix string) {
		if name, ok := names[addressIn(address)]; ok {
			findings = append(findings, broken(fmt.Sprintf("%s, of VIP %s, is %s", addressIn(address), name, use), fix))
		}
	}
	const advertise = "write the host's own address in the agent's advertise block, and restart the agent"
	if h.Self != nil {
		look(h.Self.Attributes["unique.network.ip-address"], "the node's own address, which its ports and services get",
			"restart the agent while the VIP is elsewhere; to keep this from recurring, have keepalived add the VIP after the host's own address, or use use_vmac")
		look(h.Self.Advertised, "advertised for http", advertise)
	}
	if h.Agent != nil {
		for _, key := range slices.Sorted(maps.Keys(h.Agent.Advertised)) {
			look(h.Agent.Advertised[key], "advertised for "+key, advertise)
		}
	}
	return findings
}

func orphanedAddress(h Host) []Finding {
	var findings []Finding
	for _, s := range h.Local {
		if s.Reason != vip.Orphaned {
			continue
		}
		seen := fmt.Sprintf("VIP %s (%s) is on %s, but no keepalived runs", s.Name, vip.JoinAddresses(s.Addresses), s.Link)
		if s.RequireKeepalived {
			findings = append(findings, broken(seen+": it does not count as held, but this host still answers ARP for it",
				"start keepalived, which removes it, or remove it with `ip address del`"))
		} else { // another program may own it
			findings = append(findings, advice(seen+", and it counts as held",
				"if keepalived should own it, start keepalived and set require_keepalived"))
		}
	}
	return findings
}

// defaultFailoverTTL is Nomad's failover_heartbeat_ttl.
const defaultFailoverTTL = 5 * time.Minute

func slowLeaderFailover(h Host) []Finding {
	if h.Agent == nil || !h.Agent.Server || h.Self == nil || len(published(*h.Self)) == 0 {
		return nil
	}
	if ttl := h.Agent.FailoverHeartbeatTTL; ttl != 0 && ttl < defaultFailoverTTL {
		return nil
	}
	return []Finding{advice(h.Self.Name+" is both a server and a candidate, with failover_heartbeat_ttl at 5 minutes or more: "+
		"if it dies as leader and holder, a following service job waits that long",
		`set failover_heartbeat_ttl = "30s" on every server, or use a standby job`)}
}

// checkScriptFaults cannot tell what a script tests, so it names every one that
// can cause a FAULT and does not ask nomad-vip. It never quotes the command.
func checkScriptFaults(h Host) []Finding {
	if !slices.ContainsFunc(h.groups(), runsOnHolder) {
		return nil
	}
	var findings []Finding
	for _, in := range h.Instances {
		for _, script := range in.Scripts {
			if script.Weight == 0 && !h.VIPAware[script.Command] {
				findings = append(findings, advice(
					fmt.Sprintf("%s: vrrp_script %q has no weight: if it tests a job that runs only on the holder, every backup stays in FAULT and the VIP cannot move", script.At, script.Name),
					"test such a job only while `nomad-vip check` succeeds, as docs/keepalived-checks.md shows"))
			}
		}
	}
	return findings
}
