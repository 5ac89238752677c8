package nomad

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// wireAmounts decodes both what a node has and what its client reserves.
type wireAmounts struct {
	CPU struct {
		CPUShares, TotalCPUCores             int
		ReservableCPUCores, ReservedCPUCores []int
	}
	Memory struct{ MemoryMB int }
	Disk   struct{ DiskMB int }
}

// room returns what the node offers, with no tenants.
func (w wireNode) room() model.Room {
	all, reserved := w.NodeResources, w.ReservedResources
	r := model.Room{
		Capacity: model.Resources{
			CPU:      all.CPU.CPUShares - reserved.CPU.CPUShares,
			Cores:    all.CPU.TotalCPUCores,
			MemoryMB: all.Memory.MemoryMB - reserved.Memory.MemoryMB,
			DiskMB:   all.Disk.DiskMB - reserved.Disk.DiskMB,
		},
		MaxAllocations: w.NodeMaxAllocs,
		ReservedPorts:  portRanges("", reserved.Networks.ReservedHostPorts),
	}
	for _, core := range all.CPU.ReservableCPUCores {
		if !slices.Contains(reserved.CPU.ReservedCPUCores, core) {
			r.ReservableCores++
		}
	}
	for name, driver := range w.Drivers {
		if driver != nil && driver.Detected && driver.Healthy {
			r.Drivers = append(r.Drivers, name)
		}
	}
	for _, d := range all.Devices {
		healthy := model.Devices{Vendor: d.Vendor, Type: d.Type, Model: d.Name}
		for _, instance := range d.Instances {
			if instance.Healthy {
				healthy.Count++
			}
		}
		r.Devices = append(r.Devices, healthy)
	}
	for name, v := range w.HostVolumes {
		// A dynamic volume has an ID. Nomad goes by its capabilities, which the node does not list.
		r.HostVolumes = append(r.HostVolumes, model.HostVolume{Name: name, ReadOnly: v.ReadOnly && v.ID == ""})
	}
	for _, plugin := range w.CSINodePlugins {
		r.CSI = r.CSI || plugin.Healthy
	}
	for _, network := range all.Networks {
		r.NetworkModes = append(r.NetworkModes, network.Mode)
	}
	for _, network := range all.NodeNetworks {
		for _, address := range network.Addresses {
			r.HostNetworks = append(r.HostNetworks, address.Alias)
			r.ReservedPorts = append(r.ReservedPorts, portRanges(address.Alias, address.ReservedPorts)...)
		}
	}
	return r
}

// portRanges reads a list such as "22,8000-8100", and skips what is not a port or a range.
func portRanges(hostNetwork, list string) (ranges []model.PortRange) {
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(strings.TrimSpace(from))
		last, lastErr := strconv.Atoi(strings.TrimSpace(to))
		if firstErr == nil && lastErr == nil {
			ranges = append(ranges, model.PortRange{HostNetwork: hostNetwork, First: first, Last: last})
		}
	}
	return ranges
}
