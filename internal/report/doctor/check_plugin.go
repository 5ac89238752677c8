package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// isOurs guesses whether a plugin's file or label is nomad-vip's. The file may have any name.
func isOurs(name string) bool { return strings.Contains(name, "vip") }

// pluginBlocks returns the agent's plugin blocks that are meant for nomad-vip, the driver's first.
func (h Host) pluginBlocks() []nomad.PluginBlock {
	if h.Agent == nil {
		return nil
	}
	ours := where(h.Agent.Plugins, func(b nomad.PluginBlock) bool { return isOurs(b.Label) || b.Settings.Declares() })
	drivers := where(ours, isDriverBlock)
	return append(drivers, slices.DeleteFunc(ours, isDriverBlock)...)
}

func isDriverBlock(b nomad.PluginBlock) bool { return !strings.HasSuffix(b.Label, "-device") }

func pluginNotLoaded(h Host) []Finding {
	if h.Self == nil || h.Self.Driver != nil {
		return nil
	}
	var labels []string
	for _, block := range h.pluginBlocks() {
		labels = append(labels, block.Label)
	}
	files := slices.DeleteFunc(slices.Clone(h.PluginFiles), func(name string) bool { return !isOurs(name) })
	wantsDriver := slices.ContainsFunc(h.pluginBlocks(), isDriverBlock)
	// Devices and meta do without the driver, and so does a client that is no candidate.
	otherwise := len(snapshot.VIPsOf(*h.Self)) > 0
	bystander := len(labels)+len(files)+len(h.Local) == 0 && len(h.Candidates()) > 0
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

// pluginUnhealthy also finds a plugin that cannot read keepalived's config. That
// one stays healthy, so that jobs are still placed, unless it is of the first release.
func pluginUnhealthy(h Host) []Finding {
	if h.Self == nil || h.Self.Driver == nil {
		return nil
	}
	says := h.Self.Driver.HealthDescription
	if h.Self.Driver.Healthy {
		why, unreadable := snapshot.ConfigProblem(*h.Self)
		if !unreadable {
			return nil
		}
		says = cmp.Or(why, says)
	}
	return []Finding{broken(fmt.Sprintf("the vip driver on %s says: %s", h.Self.Name, says),
		"mend what it names; `nomad-vip list` tries the same file at once, and no restart is needed")}
}

func noVIPs(h Host) []Finding {
	if h.Nodes == nil || len(h.Candidates()) > 0 {
		return nil
	}
	return []Finding{broken("no ready node declares a VIP",
		"on each host that runs keepalived, load the plugin and give keepalived.conf a vrrp_instance, or the plugin block vips")}
}
