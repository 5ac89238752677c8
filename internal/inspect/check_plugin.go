package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// isOurs guesses whether a plugin's file or label is nomad-vip's. The file may have any name.
func isOurs(name string) bool { return strings.Contains(name, "vip") }

// pluginBlocks returns the agent's plugin blocks that are meant for nomad-vip, the driver's first.
func (snap *Snapshot) pluginBlocks() []nomad.PluginBlock {
	if snap.Agent == nil {
		return nil
	}
	ours := where(snap.Agent.Plugins, func(b nomad.PluginBlock) bool { return isOurs(b.Label) || b.Settings.Declares() })
	drivers := where(ours, isDriverBlock)
	return append(drivers, slices.DeleteFunc(ours, isDriverBlock)...)
}

func isDriverBlock(b nomad.PluginBlock) bool { return !strings.HasSuffix(b.Label, "-device") }

func pluginNotLoaded(snap *Snapshot) []Finding {
	if snap.Self == nil || snap.Self.Driver != nil {
		return nil
	}
	var labels []string
	for _, block := range snap.pluginBlocks() {
		labels = append(labels, block.Label)
	}
	files := slices.DeleteFunc(slices.Clone(snap.PluginFiles), func(name string) bool { return !isOurs(name) })
	wantsDriver := slices.ContainsFunc(snap.pluginBlocks(), isDriverBlock)
	// Devices and meta do without the driver, and so does a client that is no candidate.
	otherwise := len(snap.Self.VIPs()) > 0
	bystander := len(labels)+len(files)+len(snap.Local) == 0 && len(snap.candidates()) > 0
	if otherwise && !wantsDriver || bystander {
		return nil
	}

	const restart = ", and restart the agent"
	seen, fix := snap.Self.Name+" has no vip driver", `put nomad-vip in plugin_dir, add plugin "nomad-vip" {} to the agent's config`+restart
	matched := slices.ContainsFunc(labels, func(label string) bool { return slices.Contains(snap.PluginFiles, label) })
	switch {
	case snap.PluginFiles == nil:
	case matched && snap.excludesDriver():
		seen, fix = seen+": the client's options exclude it", `allow "vip" in driver.allowlist and driver.denylist`+restart
	case matched:
		seen, fix = seen+", though its block and its file are there", "make the file executable, restart the agent, and look for nomad-vip in its log"
	case len(files) > 0 && len(labels) > 0:
		seen += fmt.Sprintf(": the plugin block is labelled %q, but the file in %s is %q", labels[0], snap.Agent.PluginDir, files[0])
		fix = fmt.Sprintf("label the block %q", files[0]) + restart
	case len(files) > 0:
		seen += fmt.Sprintf(": %s has %q, but the agent has no plugin block for it", snap.Agent.PluginDir, files[0])
		fix = fmt.Sprintf("add plugin %q {} to the agent's config", files[0]) + restart
	case len(labels) > 0:
		seen += fmt.Sprintf(": %s has no file %q", snap.Agent.PluginDir, labels[0])
		fix = "copy or link nomad-vip there by that name" + restart
	default:
		seen += fmt.Sprintf(": there is no plugin block, and no file in %s", snap.Agent.PluginDir)
	}
	return []Finding{broken(seen, fix)}
}

func (snap *Snapshot) excludesDriver() bool {
	lists := func(option string) bool {
		return slices.Contains(strings.Fields(strings.ReplaceAll(snap.Agent.Options[option], ",", " ")), attribute.Driver)
	}
	return snap.Agent.Options["driver.allowlist"] != "" && !lists("driver.allowlist") || lists("driver.denylist")
}

// pluginUnhealthy also finds a plugin that cannot read keepalived's config. That one stays
// healthy, so that jobs are still placed, and adds the cause to its description.
func pluginUnhealthy(snap *Snapshot) (findings []Finding) {
	for _, n := range where(snap.Nodes, func(n nomad.Node) bool { return n.Ready && n.Driver != nil }) {
		_, why, _ := strings.Cut(n.Driver.HealthDescription, "; ")
		f := broken("node "+n.Name+": ", "mend what it names; `nomad-vip list` there tries the same file at once, and no restart is needed")
		switch f.statusCode = "config_unreadable"; {
		case !n.Driver.Healthy:
			f = broken("node "+n.Name+": its vip driver is unhealthy: "+n.Driver.HealthDescription, "see that agent's log")
		case n.Attributes[attribute.List] == attribute.ListLastGood:
			f.Evidence += "keepalived's config cannot be read, so its VIPs are the last good ones: " + why
		case n.Attributes[attribute.List] == attribute.ListPartial:
			f.Evidence += "keepalived's config cannot be read, so VIPs may be missing: " + why
		default:
			continue
		}
		findings = append(findings, f)
	}
	return findings
}

// hostUnknown finds a plugin whose report is missing or cannot be read.
func hostUnknown(snap *Snapshot) (findings []Finding) {
	for _, n := range snap.candidates() {
		fix := "install one release of nomad-vip here and on every host; a variable that was changed by hand is " + nomad.ReportsPath + n.ID
		if errors.Is(n.NoReport, hostreport.ErrMissing) {
			fix = "upgrade the plugin there"
		}
		if n.Driver != nil && n.Driver.Healthy && n.NoReport != nil {
			findings = append(findings, broken("node "+n.Name+" is unknown, since "+n.NoReport.Error(), fix))
		}
	}
	return findings
}

func noVIPs(snap *Snapshot) []Finding {
	if cmp.Or(snap.NomadErr, snap.NodesErr) != nil || len(snap.candidates()) > 0 {
		return nil
	}
	f := broken("no ready node declares a VIP",
		"on each host that runs keepalived, load the plugin and give keepalived.conf a vrrp_instance, or the plugin block vips")
	// `status` has more to say of a VIP that only a down node or a claim in Consul names.
	f.doctorOnly = len(snap.byVIP) > 0
	return []Finding{f}
}
