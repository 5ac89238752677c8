package nomad

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

const (
	// ReportsPath starts the paths of the Nomad variables that have the hosts' reports. A node's ID follows.
	ReportsPath = "nomad/jobs/nomad-vip/reports/"
	reportItem  = "report"
	// largestVariable is the most that Nomad stores in one variable, keys included.
	largestVariable = 64 << 10
)

func ruleReports(namespace, capabilities string) string {
	return ruleVariables(namespace, ReportsPath+"*", capabilities)
}

// Reports is the text of each report variable, by node ID.
type Reports map[string]string

// Add gives each node the newer of the two copies of its report.
func (r Reports) Add(nodes []Node) {
	for i, n := range nodes {
		// Unlike the node's own attributes, the driver's go when the plugin does.
		var published string
		if n.Driver != nil {
			published = n.Driver.Attributes[hostreport.Attribute]
		}
		n.Report, n.NoReport = hostreport.Newer(published, r[n.ID])
		n.ReportLags = n.Report == nil || r[n.ID] == "" || !n.Report.Watched || n.Report.LacksRule != ""
		nodes[i] = n
	}
}

// ReportList reads the report variables, and each again only when it has changed.
type ReportList struct {
	Client *Client
	// Namespace is the watcher's.
	Namespace string

	mu    sync.Mutex
	known map[variableStub]string
}

// variableStub is an entry in the list of variables.
type variableStub struct {
	Path        string
	ModifyIndex uint64
}

func variablePath(namespace, path string) string {
	return "/v1/var/" + path + "?namespace=" + url.QueryEscape(namespace)
}

// ifUnchanged returns the path for a write or a deletion that fails if the variable is no longer v.
func ifUnchanged(path string, v api.Variable) string { return fmt.Sprint(path, "&cas=", v.ModifyIndex) }

// variable reads a Nomad variable. One that does not exist is empty, with a ModifyIndex of 0.
func (c *Client) variable(ctx context.Context, rule, path string, block remote.Block) (api.Variable, uint64, error) {
	v, index, err := get[api.Variable](ctx, c, rule, path, block)
	if notFound(err) {
		err = nil
	}
	return v, index, err
}

func (c *Client) listReports(ctx context.Context, namespace string, block remote.Block) ([]variableStub, uint64, error) {
	return get[[]variableStub](ctx, c, ruleReports(namespace, `"read", "list"`), "/v1/vars?prefix="+ReportsPath+"&namespace="+url.QueryEscape(namespace), block)
}

// Read leaves out the variables that the token may not read. Nomad does not always say that it has.
func (l *ReportList) Read(ctx context.Context, block remote.Block) (Reports, uint64, error) {
	stubs, index, err := l.Client.listReports(ctx, l.Namespace, block)
	if err != nil {
		return nil, 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	texts, err := each(ctx, stubs, func(ctx context.Context, stub variableStub) (string, error) {
		if text, ok := l.known[stub]; ok {
			return text, nil
		}
		v, _, err := l.Client.variable(ctx, ruleReports(l.Namespace, `"read", "list"`), variablePath(l.Namespace, stub.Path), remote.Block{})
		return v.Items[reportItem], err
	})
	if err != nil {
		return nil, 0, err
	}
	reports, known := Reports{}, map[variableStub]string{}
	for i, stub := range stubs {
		reports[strings.TrimPrefix(stub.Path, ReportsPath)], known[stub] = texts[i], texts[i]
	}
	l.known = known
	return reports, index, nil
}

// PutReport makes a node's variable hold its report, and writes nothing if it does already. A report that is too
// large for a variable is left to the attribute. A write that the servers carry out late cannot undo a newer one.
func (c *Client) PutReport(ctx context.Context, namespace, nodeID, report string) error {
	rule, path := ruleReports(namespace, `"read", "list", "write", "destroy"`), variablePath(namespace, ReportsPath+nodeID)
	v, _, err := c.variable(ctx, rule, path, remote.Block{})
	switch cas := ifUnchanged(path, v); {
	case err != nil:
		return err
	case len(reportItem)+len(report) > largestVariable:
		if v.ModifyIndex == 0 {
			return nil
		}
		return c.remove(ctx, rule, cas)
	case v.Items[reportItem] != report:
		return put(ctx, c, rule, cas, api.Variable{Items: api.VariableItems{reportItem: report}}, remote.Timeout)
	}
	return nil
}

// DeleteOrphanedReports deletes the variables of the nodes that Nomad has forgotten.
func (c *Client) DeleteOrphanedReports(ctx context.Context, namespace string) error {
	// In the other order, a new node's variable could be taken for an orphan.
	stubs, _, err := c.listReports(ctx, namespace, remote.Block{})
	if err != nil {
		return err
	}
	nodes, _, err := c.Nodes(ctx, remote.Block{})
	for _, stub := range stubs {
		if err == nil && !slices.ContainsFunc(nodes, func(n Node) bool { return stub.Path == ReportsPath+n.ID }) {
			err = c.remove(ctx, ruleReports(namespace, `"destroy"`), variablePath(namespace, stub.Path))
		}
	}
	return err
}

func (c *Client) remove(ctx context.Context, rule, path string) error {
	return c.call(ctx, rule, remote.Timeout, func(ctx context.Context, client *api.Client) error {
		_, err := client.Raw().Delete(path, nil, (&api.WriteOptions{}).WithContext(ctx))
		return err
	})
}

// Candidacy is what a node has said of one VIP that it declares.
type Candidacy struct {
	vip.VIP
	Held bool
	// Since is when Held last changed. Without a report it is the node's last update of any kind.
	Since time.Time
	// Standing and Fitness are zero unless Reported.
	vip.Standing
	Fitness  hostreport.Fitness
	Reported bool
}

// Outranks orders two candidates as keepalived does: by their track files, and then by
// priority. It returns 0 if a priority is unknown or they are equal, when the addresses decide.
func (c Candidacy) Outranks(other Candidacy) int {
	order := cmp.Compare(c.Fitness.Value, other.Fitness.Value)
	if order == 0 && c.Priority > 0 && other.Priority > 0 {
		return cmp.Compare(c.Priority, other.Priority)
	}
	return order
}

// VIPs returns the VIPs that the node declares by its attributes, or else its devices, or else its
// meta. Whether it holds them comes from its report, if it has one.
func (n Node) VIPs() []Candidacy {
	since := time.Unix(n.Updated, 0)
	isTrue := func(values map[string]string) func(string) bool {
		return func(name string) bool { return values[attribute.Key(name, attribute.FieldHeld)] == "true" }
	}
	vips, held := attribute.VIPs(n.Attributes), isTrue(n.Attributes)
	switch {
	case len(vips) > 0 && n.Driver != nil:
		since = n.Driver.UpdateTime
	case len(n.Declared) > 0:
		vips, held = n.Declared, func(name string) bool { return n.Devices[name] }
	default:
		vips, held = attribute.VIPs(n.Meta), isTrue(n.Meta)
	}
	all := make([]Candidacy, len(vips))
	for i, v := range vips {
		all[i] = Candidacy{VIP: v, Held: held(v.Name), Since: since}
		if n.Report != nil {
			if r, ok := n.Report.VIPs[v.Name]; ok {
				all[i] = Candidacy{v, r.Held, r.Since, r.Standing, r.Fitness, true}
			}
		}
	}
	return all
}

// VIP returns the node's candidacy for the VIP of this name.
func (n Node) VIP(name string) (_ Candidacy, declared bool) {
	for _, c := range n.VIPs() {
		if c.Name == name {
			return c, true
		}
	}
	return Candidacy{}, false
}
