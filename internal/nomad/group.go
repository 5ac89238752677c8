package nomad

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// wireJob is the part of a job that nomad-vip reads. Every allocation embeds its job,
// so decoding no more than this keeps the watcher small.
type wireJob struct {
	Namespace, ID, Name, Region, Type, NodePool string
	CreateIndex, JobModifyIndex, Version        uint64
	Stop                                        bool
	SubmitTime                                  int64
	Datacenters                                 []string
	Meta                                        map[string]string
	Constraints                                 []api.Constraint
	TaskGroups                                  []wireGroup
}

type wireGroup struct {
	Name             string
	Count            int
	Meta             map[string]string
	Constraints      []api.Constraint
	ShutdownDelay    time.Duration
	Update, Migrate  model.Rollout
	ReschedulePolicy struct{ Delay time.Duration }
	Disconnect       struct {
		LostAfter, StopOnClientAfter time.Duration
		Replace                      *bool
	}
	MaxClientDisconnect, StopAfterClientDisconnect time.Duration
	PreventRescheduleOnLost                        bool
	EphemeralDisk                                  struct{ SizeMB int }
	Networks                                       []struct {
		Mode, Hostname              string
		ReservedPorts, DynamicPorts []api.Port
	}
	Volumes map[string]struct {
		Type, Source       string
		PerAlloc, ReadOnly bool
	}
	Services []wireService
	Tasks    []wireTask
}

type wireService struct {
	Name, TaskName, Address, Provider, PortLabel string
	Checks                                       []struct {
		Type, TaskName, OnUpdate string
		CheckRestart             struct{ Limit int }
	}
}

const followKey = "vip_follow"

func (j wireJob) group(w wireGroup) model.Group {
	g := model.Group{
		Job:      model.JobID{Namespace: j.Namespace, Name: j.ID},
		Revision: model.Revision{Created: j.CreateIndex, Version: j.Version}, Submitted: time.Unix(0, j.SubmitTime),
		Name: w.Name, Type: j.Type, Datacenters: j.Datacenters, Pool: j.NodePool,
		Follow: cmp.Or(w.Meta[followKey], j.Meta[followKey]), Needs: model.Needs{Resources: w.resources()},
		Count: w.Count, Update: w.Update, Migrate: w.Migrate, Services: services("", w.Services), Checks: checks("", w.Services),
		Disconnect: model.Disconnect{
			LostAfter:     cmp.Or(w.Disconnect.LostAfter, w.MaxClientDisconnect),
			StopAfter:     cmp.Or(w.Disconnect.StopOnClientAfter, w.StopAfterClientDisconnect),
			NoReplacement: w.PreventRescheduleOnLost || w.Disconnect.Replace != nil && !*w.Disconnect.Replace,
		},
	}
	for _, n := range w.Networks {
		g.Bridged, g.Hostname = g.Bridged || n.Mode != "" && n.Mode != "host", cmp.Or(g.Hostname, n.Hostname)
		if n.Mode != "host" && n.Mode != "none" {
			g.Needs.NetworkMode = n.Mode
		}
		for _, p := range slices.Concat(n.ReservedPorts, n.DynamicPorts) {
			g.Needs.Ports = append(g.Needs.Ports, model.Port{HostNetwork: cmp.Or(p.HostNetwork, "default"), Number: p.Value})
		}
	}
	for _, label := range slices.Sorted(maps.Keys(w.Volumes)) {
		switch v := w.Volumes[label]; v.Type {
		case "host":
			g.Needs.HostVolumes = append(g.Needs.HostVolumes, model.HostVolume{Name: v.Source, ReadOnly: v.ReadOnly, PerAlloc: v.PerAlloc})
		case "csi":
			g.Needs.CSI = true
		}
	}

	constraints := slices.Concat(j.Constraints, w.Constraints)
	for _, t := range w.Tasks {
		constraints = append(constraints, t.Constraints...)
		g.Tasks, g.Checks = append(g.Tasks, j.task(w, t, g.Bridged)), append(g.Checks, checks(t.Name, t.Services)...)
		g.Services = append(g.Services, services(t.Name, t.Services)...)
		g.StopTime = max(g.StopTime, w.ShutdownDelay+t.ShutdownDelay+t.KillTimeout)
		if t.Driver != "" && !slices.Contains(g.Needs.Drivers, t.Driver) {
			g.Needs.Drivers = append(g.Needs.Drivers, t.Driver)
		}
		for _, d := range t.Resources.Devices {
			if name, ok := vipDevice(d.Name); ok {
				g.Devices = append(g.Devices, model.DeviceRequest{Name: name, Count: max(d.Count, 1)})
			} else {
				g.Needs.OtherDevices = append(g.Needs.OtherDevices, otherDevices(d.Name, max(d.Count, 1)))
			}
		}
	}
	for i, c := range constraints {
		wholeJob := i < len(j.Constraints) && (c.Operand == model.DistinctHosts || c.Operand == model.DistinctProperty)
		if c := (model.Constraint{Left: c.LTarget, Operator: c.Operand, Right: c.RTarget, WholeJob: wholeJob}); len(c.Keys()) > 0 {
			g.Constraints = append(g.Constraints, c)
		} else {
			g.Needs.Constraints = append(g.Needs.Constraints, c)
		}
	}
	return g
}

// services leaves out those with no port, which nobody connects to.
func services(task string, list []wireService) (all []model.Service) {
	for _, s := range list {
		if s.PortLabel != "" {
			all = append(all, model.Service{
				Name: s.Name, Task: cmp.Or(task, s.TaskName), Address: s.Address, InTask: task != "", InNomad: s.Provider == "nomad", Checked: len(s.Checks) > 0,
			})
		}
	}
	return all
}

func checks(task string, services []wireService) (all []model.Check) {
	for _, s := range services {
		for _, c := range s.Checks {
			all = append(all, model.Check{
				Service: s.Name, Task: cmp.Or(task, c.TaskName, s.TaskName), Address: s.Address,
				Script: c.Type == "script", Restarts: c.CheckRestart.Limit > 0, IgnoredOnUpdate: c.OnUpdate == "ignore",
			})
		}
	}
	return all
}

// vipDevice reads TYPE, VENDOR/TYPE or VENDOR/TYPE/NAME.
func vipDevice(request string) (name string, ok bool) {
	const kind = attribute.DeviceVendor + "/" + attribute.DeviceType
	if request == attribute.DeviceType || request == kind {
		return "", true
	}
	return strings.CutPrefix(request, kind+"/")
}

// otherDevices reads a request in the same three forms.
func otherDevices(request string, count int) model.Devices {
	vendor, rest, hasVendor := strings.Cut(request, "/")
	if !hasVendor {
		return model.Devices{Type: request, Count: count}
	}
	kind, name, _ := strings.Cut(rest, "/")
	return model.Devices{Vendor: vendor, Type: kind, Model: name, Count: count}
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
		MemoryMB: sum(func(t wireTask) int { return t.Resources.MemoryMB + t.Resources.SecretsMB }),
		DiskMB:   g.EphemeralDisk.SizeMB,
	}
}
