package nomad

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// wireGroupNeeds is what a group asks of a node apart from its tasks.
type wireGroupNeeds struct {
	EphemeralDisk struct{ SizeMB int }
	Networks      []struct{ ReservedPorts, DynamicPorts []api.Port }
	Volumes       map[string]struct {
		Type, Source string
		PerAlloc     bool
	}
}

// needs leaves out the constraints.
func (g wireGroup) needs() model.Needs {
	n := model.Needs{Resources: g.resources()}
	for _, t := range g.Tasks {
		if t.Driver != "" && !slices.Contains(n.Drivers, t.Driver) {
			n.Drivers = append(n.Drivers, t.Driver)
		}
	}
	for _, v := range g.Volumes {
		if v.Type == "host" && !v.PerAlloc {
			n.HostVolumes = append(n.HostVolumes, v.Source)
		}
	}
	slices.Sort(n.HostVolumes)
	for _, network := range g.Networks {
		for _, p := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			n.Ports = append(n.Ports, model.Port{HostNetwork: cmp.Or(p.HostNetwork, "default"), Number: p.Value})
		}
	}
	return n
}

// resources adds the tasks up as Nomad does. Sidecars run all the time. The
// other prestart, main and poststop tasks take turns, so only the largest of
// those three stages counts.
func (g wireGroup) resources() model.Resources {
	sum := func(amount func(wireTask) int) int {
		var sidecars, before, during, after int
		for _, t := range g.Tasks {
			switch hook := t.Lifecycle.Hook; {
			case hook == api.TaskLifecycleHookPrestart && t.Lifecycle.Sidecar:
				sidecars += amount(t)
			case hook == api.TaskLifecycleHookPrestart:
				before += amount(t)
			case hook == api.TaskLifecycleHookPoststop:
				after += amount(t)
			default:
				during += amount(t)
			}
		}
		return sidecars + max(before, during, after)
	}
	return model.Resources{
		CPU:      sum(func(t wireTask) int { return t.Resources.CPU }),
		Cores:    sum(func(t wireTask) int { return t.Resources.Cores }),
		MemoryMB: sum(func(t wireTask) int { return t.Resources.MemoryMB }),
		DiskMB:   g.EphemeralDisk.SizeMB,
	}
}
