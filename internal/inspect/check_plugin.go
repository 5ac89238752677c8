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

func pluginNotLoaded(exam *examination) {
	if exam.Self == nil || exam.Self.Driver != nil {
		return
	}
	var labels []string
	for _, block := range exam.pluginBlocks() {
		labels = append(labels, block.Label)
	}
	files := slices.DeleteFunc(slices.Clone(exam.PluginFiles), func(name string) bool { return !isOurs(name) })
	wantsDriver := slices.ContainsFunc(exam.pluginBlocks(), isDriverBlock)
	// Devices and meta do without the driver, and so does a client that is no candidate.
	otherwise := len(exam.Self.VIPs()) > 0
	bystander := len(labels)+len(files)+len(exam.Local) == 0 && len(exam.candidates()) > 0
	if otherwise && !wantsDriver || bystander {
		return
	}

	const restart = ", and restart the agent"
	seen, fix := exam.Self.Name+" has no vip driver", `put nomad-vip in plugin_dir, add plugin "nomad-vip" {} to the agent's config`+restart
	matched := slices.ContainsFunc(labels, func(label string) bool { return slices.Contains(exam.PluginFiles, label) })
	switch {
	case exam.PluginFiles == nil:
	case matched && exam.excludesDriver():
		seen, fix = seen+": the client's options exclude it", `allow "vip" in driver.allowlist and driver.denylist`+restart
	case matched:
		seen, fix = seen+", though its block and its file are there", "make the file executable, restart the agent, and look for nomad-vip in its log"
	case len(files) > 0 && len(labels) > 0:
		seen += fmt.Sprintf(": the plugin block is labelled %q, but the file in %s is %q", labels[0], exam.Agent.PluginDir, files[0])
		fix = fmt.Sprintf("label the block %q", files[0]) + restart
	case len(files) > 0:
		seen += fmt.Sprintf(": %s has %q, but the agent has no plugin block for it", exam.Agent.PluginDir, files[0])
		fix = fmt.Sprintf("add plugin %q {} to the agent's config", files[0]) + restart
	case len(labels) > 0:
		seen += fmt.Sprintf(": %s has no file %q", exam.Agent.PluginDir, labels[0])
		fix = "copy or link nomad-vip there by that name" + restart
	default:
		seen += fmt.Sprintf(": there is no plugin block, and no file in %s", exam.Agent.PluginDir)
	}
	exam.broken(seen, fix)
}

func (snap *Snapshot) excludesDriver() bool {
	lists := func(option string) bool {
		return slices.Contains(strings.Fields(strings.ReplaceAll(snap.Agent.Options[option], ",", " ")), attribute.Driver)
	}
	return snap.Agent.Options["driver.allowlist"] != "" && !lists("driver.allowlist") || lists("driver.denylist")
}

// pluginUnhealthy also finds a plugin that cannot read keepalived's config. That one stays
// healthy, so that jobs are still placed, and adds the cause to its description.
func pluginUnhealthy(exam *examination) {
	for _, n := range where(exam.Nodes, func(n nomad.Node) bool { return n.Ready && n.Driver != nil }) {
		_, why, _ := strings.Cut(n.Driver.HealthDescription, "; ")
		effects := map[string]string{attribute.ListLastGood: "its VIPs are the last good ones", attribute.ListPartial: "VIPs may be missing"}
		if !n.Driver.Healthy {
			exam.broken("node "+n.Name+": its vip driver is unhealthy: "+n.Driver.HealthDescription, "see that agent's log")
		} else if effect := effects[n.Attributes[attribute.List]]; effect != "" {
			exam.broken("node "+n.Name+": keepalived's config cannot be read, so "+effect+": "+why,
				"mend what it names; `nomad-vip list` there tries the same file at once, and no restart is needed").statusCode = "config_unreadable"
		}
	}
}

// hostUnknown finds a plugin whose report is missing or cannot be read.
func hostUnknown(exam *examination) {
	for _, n := range exam.candidates() {
		fix := "install one release of nomad-vip here and on every host; a variable that was changed by hand is " + nomad.ReportsPath + n.ID
		if errors.Is(n.NoReport, hostreport.ErrMissing) {
			fix = "upgrade the plugin there"
		} else if errors.Is(n.NoReport, hostreport.ErrSilent) {
			fix = "kill the plugin there, and Nomad starts it again"
		}
		if n.Driver != nil && n.Driver.Healthy && n.NoReport != nil {
			exam.broken("node "+n.Name+" is unknown, since "+n.NoReport.Error(), fix)
		}
	}
}

func noVIPs(exam *examination) {
	if cmp.Or(exam.NomadErr, exam.NodesErr) != nil || len(exam.candidates()) > 0 {
		return
	}
	f := exam.broken("no ready node declares a VIP",
		"on each host that runs keepalived, load the plugin and give keepalived.conf a vrrp_instance, or the plugin block vips")
	// `status` has more to say of a VIP that only a down node or a claim in Consul names.
	f.doctorOnly = len(exam.byVIP) > 0
}
