//go:build e2e || chaos

package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// What a process is measured by.
const (
	watcherGoroutines  = "watcher goroutines"
	watcherDescriptors = "watcher descriptors"
	watcherMemory      = "watcher MiB"
	pluginGoroutines   = "plugin goroutines"
	pluginDescriptors  = "plugin descriptors"
	pluginMemory       = "plugin MiB"
)

// ceilings are close above what a process needs at rest, since the faults leave
// few to live long: a leak of one for each move must show within about ten.
var ceilings = map[string]int{
	watcherGoroutines: 52, watcherDescriptors: 26, watcherMemory: 40,
	pluginGoroutines: 48, pluginDescriptors: 34, pluginMemory: 40,
}

// usage is what the processes and Consul have been seen to hold at rest.
type usage struct {
	most map[string]int
	// superseded has when each session was first seen beside a newer one of its node.
	superseded map[string]time.Time
}

// within returns an error for each figure above its ceiling, or else records them.
func (u *usage) within(h *lab.Host, figures map[string]int) error {
	var err error
	for name, n := range figures {
		if n > ceilings[name] {
			err = errors.Join(err, fmt.Errorf("%s has %d %s, and may have %d", h, n, name, ceilings[name]))
		}
	}
	for name, n := range figures {
		if err == nil {
			u.most[name] = max(u.most[name], n)
		}
	}
	return err
}

// leaks returns what the watchers and plugins still hold after time to let go.
// With last set it also ends the plugins, and waits for every old session.
func (c *cluster) leaks(last bool) []error {
	var found []error
	for _, h := range c.Clients {
		if _, err := poll(judge.Convergence, 0, func() error { return c.measure(h) }); err != nil {
			found = append(found, err)
		}
	}
	if _, err := poll(judge.Convergence, 0, func() error { return c.oldSessions(last) }); err != nil {
		found = append(found, err)
	}
	for _, h := range c.Clients {
		if !last {
			break
		}
		if err := c.usage.within(h, map[string]int{pluginGoroutines: c.dumpPlugin(h)}); err != nil {
			found = append(found, err)
		}
	}
	return found
}

func (c *cluster) measure(h *lab.Host) error {
	watchers, plugins := h.PIDs(lab.Watcher), h.PIDs(lab.Plugin)
	if len(watchers) != 1 || len(plugins) != 1 {
		return fmt.Errorf("%s has %d watchers and %d plugins", h, len(watchers), len(plugins))
	}
	goroutines, err := h.Metric("go_goroutines")
	figures := map[string]int{watcherGoroutines: int(goroutines)}
	var watcherErr, pluginErr error
	figures[watcherDescriptors], figures[watcherMemory], watcherErr = footprint(watchers[0])
	figures[pluginDescriptors], figures[pluginMemory], pluginErr = footprint(plugins[0])
	return cmp.Or(err, watcherErr, pluginErr, c.usage.within(h, figures))
}

func footprint(pid int) (descriptors, mebibytes int, err error) {
	dir := "/proc/" + strconv.Itoa(pid)
	open, err := os.ReadDir(dir + "/fd")
	statm, err2 := os.ReadFile(dir + "/statm")
	var size, resident int
	_, err3 := fmt.Sscan(string(statm), &size, &resident)
	return len(open), resident * os.Getpagesize() >> 20, cmp.Or(err, err2, err3)
}

var startedByProgram = regexp.MustCompile(`(?m)^created by (runtime\.)?`)

// dumpPlugin counts the goroutines of a plugin, which has no metrics, in what it
// prints on SIGQUIT. Nomad is frozen meanwhile, as it reads the same pipe.
func (c *cluster) dumpPlugin(h *lab.Host) int {
	pid := h.PID(lab.Plugin)
	c.freeze(h, lab.NomadAgent)
	defer c.thaw(h, lab.NomadAgent)
	pipe, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", pid), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	c.Must(err)
	defer pipe.Close()
	c.Must(pipe.SetReadDeadline(time.Now().Add(c.Patience)))
	c.Must(syscall.Kill(pid, syscall.SIGQUIT))
	dump, err := io.ReadAll(pipe)
	c.Must(cmp.Or(err, lab.Contains(string(dump), "created by ")))
	return len(slices.DeleteFunc(startedByProgram.FindAllStringSubmatch(string(dump), -1), func(m []string) bool { return m[1] != "" }))
}

// sessions returns the IDs of the watchers' sessions by node, oldest first.
func (c *cluster) sessions() (map[string][]string, error) {
	var list []*consul.SessionEntry
	var err error
	for _, h := range c.Clients {
		if list, _, err = c.consuls[h].Session().List(nil); err == nil {
			break
		}
	}
	slices.SortFunc(list, func(a, b *consul.SessionEntry) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	byNode := map[string][]string{}
	for _, s := range list {
		node := strings.TrimPrefix(s.Name, "nomad-vip ")
		byNode[node] = append(byNode[node], s.ID)
	}
	return byNode, err
}

// oldSessions returns an error while a node has a session besides its newest.
// Unless all is set, it overlooks one that may just be waiting to expire.
func (c *cluster) oldSessions(all bool) error {
	sessions, err := c.sessions()
	for node, ids := range sessions {
		for _, id := range ids[:len(ids)-1] {
			c.usage.superseded[id] = cmp.Or(c.usage.superseded[id], time.Now())
			if all || time.Since(c.usage.superseded[id]) > judge.Convergence {
				err = errors.Join(err, fmt.Errorf("%s still has the session %s beside a newer one", node, id))
			}
		}
	}
	return err
}
