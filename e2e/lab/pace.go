package lab

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A lab mostly waits, so many can share a machine. But one that is starved of the CPU misses adverts,
// heartbeats and renewals. So a further lab starts only while the machine has time and memory to spare.
const (
	// fewLabs may run on any machine.
	fewLabs = 2
	// spareIdle is the share of the CPUs that must have been idle for idleWindow. A lab's load comes in bursts, so a short lull says little.
	spareIdle  = 0.35
	idleWindow = 3 * time.Second
	spareKiB   = 2 << 20
)

var (
	paced     bool
	admission sync.Mutex
	running   atomic.Int32
)

// admit blocks until there is room for one more lab, which lasts until t ends.
func admit(t T) {
	admission.Lock()
	defer admission.Unlock()
	for running.Load() >= fewLabs {
		idleBefore, allBefore := cpuTimes()
		time.Sleep(idleWindow)
		if idle, all := cpuTimes(); idle-idleBefore >= spareIdle*(all-allBefore) && availableKiB() >= spareKiB {
			break
		}
	}
	running.Add(1)
	t.Cleanup(func() { running.Add(-1) })
}

func cpuTimes() (idle, all float64) {
	stat, _ := os.ReadFile("/proc/stat") // the sandbox has mounted it
	var user, nice, system, iowait, irq, softirq, steal float64
	_, _ = fmt.Sscanf(string(stat), "cpu %f %f %f %f %f %f %f %f", &user, &nice, &system, &idle, &iowait, &irq, &softirq, &steal)
	return idle + iowait, user + nice + system + idle + iowait + irq + softirq + steal
}

func availableKiB() (available int) {
	info, _ := os.ReadFile("/proc/meminfo")
	_, rest, _ := strings.Cut(string(info), "MemAvailable:")
	_, _ = fmt.Sscan(rest, &available)
	return available
}
