package nomad

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Node is a Nomad client as the servers see it.
type Node struct {
	model.Node
	// Driver is the plugin's last fingerprint; nil where it is not loaded.
	Driver *api.DriverInfo
	// Declared is the VIPs that the driver or else the device plugin watches.
	// HasDeclared is false when neither has said.
	Declared    []vip.VIP
	HasDeclared bool
	// Advertised is the agent's HTTP address, with its port.
	Advertised string
	// Updated is when the servers last took a change to it, in Unix seconds.
	Updated int64
	// HasHostNetworks means that its client defines a host_network.
	HasHostNetworks bool
	// DrainBegan is zero unless it is draining. The list of nodes has only Draining.
	Draining   bool
	DrainBegan time.Time
	// Report is its host's, once Reports.Add has been called. NoReport says why there is none.
	Report   *hostreport.Report
	NoReport error
	// ReportLags means that no watcher keeps its variable current, so the report may be 10 s old.
	ReportLags bool

	offers model.Room
	index  uint64
}

// wireNode decodes both a node and its entry in the list of nodes.
type wireNode struct {
	ID, Name, Datacenter, NodePool, NodeClass string
	Status, SchedulingEligibility             string
	Attributes, Meta                          map[string]string
	Drivers                                   map[string]*api.DriverInfo
	HostVolumes                               map[string]api.HostVolumeInfo
	CSINodePlugins                            map[string]struct{ Healthy bool }
	NodeMaxAllocs                             int
	NodeResources                             struct {
		wireAmounts
		Networks     []struct{ Mode string }
		NodeNetworks []struct {
			Addresses []struct{ Alias, ReservedPorts string }
		}
		Devices []*api.NodeDeviceResource
	}
	ReservedResources struct {
		wireAmounts
		Networks struct{ ReservedHostPorts string }
	}
	Drain         bool
	DrainStrategy struct{ StartedAt time.Time }
	ModifyIndex   uint64

	HTTPAddr        string
	StatusUpdatedAt int64
	HostNetworks    map[string]struct{}
}

func (w wireNode) node() Node {
	n := Node{
		Node: model.Node{
			ID: w.ID, Name: w.Name, Datacenter: w.Datacenter, Pool: w.NodePool, Class: w.NodeClass,
			Ready:      w.Status == api.NodeStatusReady,
			Eligible:   w.SchedulingEligibility == api.NodeSchedulingEligible,
			Attributes: w.Attributes, Meta: w.Meta, Devices: map[string]bool{},
		},
		Driver: w.Drivers[attribute.Driver], Draining: w.Drain, DrainBegan: w.DrainStrategy.StartedAt,
		offers: w.room(),
		index:  w.ModifyIndex,

		Advertised: w.HTTPAddr, Updated: w.StatusUpdatedAt, HasHostNetworks: len(w.HostNetworks) > 0,
	}
	fromDevices := map[string]string{}
	for _, d := range w.NodeResources.Devices {
		if d.Vendor != attribute.DeviceVendor || d.Type != attribute.DeviceType {
			continue
		}
		n.Devices[d.Name] = len(d.Instances) > 0 && d.Instances[0].Healthy
		for field, value := range d.Attributes {
			if value != nil && value.StringVal != nil {
				fromDevices[attribute.Key(d.Name, field)] = *value.StringVal
			}
		}
	}
	if n.Driver == nil {
		n.Declared = attribute.VIPs(fromDevices)
		n.HasDeclared = len(n.Declared) > 0
		return n
	}
	// A plugin that has crashed, or cannot read its file, lists nothing.
	n.Declared = attribute.VIPs(n.Driver.Attributes)
	n.HasDeclared = len(n.Declared) > 0 || n.Driver.Healthy
	if n.Attributes == nil {
		n.Attributes = n.Driver.Attributes // all that the list carries
	}
	return n
}

// Node reads one node.
func (c *Client) Node(ctx context.Context, id string, block remote.Block) (Node, uint64, error) {
	w, index, err := get[wireNode](ctx, c, ruleNodeRead, "/v1/node/"+url.PathEscape(id), block)
	return w.node(), index, err
}

// Nodes lists the nodes in one call, without their meta, their devices and any
// attributes but the driver's.
func (c *Client) Nodes(ctx context.Context, block remote.Block) ([]Node, uint64, error) {
	list, index, err := get[[]wireNode](ctx, c, ruleNodeRead, "/v1/nodes", block)
	nodes := make([]Node, len(list))
	for i, w := range list {
		nodes[i] = w.node()
	}
	return nodes, index, err
}

// parallelCalls keeps well below an agent's limit of connections per client.
const parallelCalls = 8

// NodeDetails lists the nodes whole. It reads one again only when it has changed.
type NodeDetails struct {
	Client *Client

	mu    sync.Mutex
	known map[string]Node
}

// Nodes is Client.Nodes with nothing left out.
func (d *NodeDetails) Nodes(ctx context.Context, block remote.Block) ([]Node, uint64, error) {
	nodes, index, err := d.Client.Nodes(ctx, block)
	if err != nil {
		return nil, 0, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	nodes, err = each(ctx, nodes, func(ctx context.Context, listed Node) (Node, error) {
		if known, ok := d.known[listed.ID]; ok && known.index >= listed.index {
			return known, nil
		}
		node, _, err := d.Client.Node(ctx, listed.ID, remote.Block{})
		if notFound(err) {
			return listed, nil // just purged
		}
		return node, err
	})
	if err != nil {
		return nil, 0, err
	}
	d.known = make(map[string]Node, len(nodes))
	for _, n := range nodes {
		d.known[n.ID] = n
	}
	return nodes, index, nil
}

// LocalNodeID asks the agent which node it is. A token that may not ask that
// gets the ready node of the given name instead.
func (c *Client) LocalNodeID(ctx context.Context, name string) (string, error) {
	agent, agentErr := c.Agent(ctx)
	switch {
	case agentErr == nil && agent.NodeID == "":
		return "", errors.New("the Nomad agent is not a client: use this host's own agent, or give -node-id")
	case !remote.IsDenied(agentErr):
		return agent.NodeID, agentErr
	}
	nodes, _, err := c.Nodes(ctx, remote.Block{})
	if err != nil {
		return "", err
	}
	if nodes = slices.DeleteFunc(nodes, func(n Node) bool { return n.Name != name || !n.Ready }); len(nodes) != 1 {
		return "", fmt.Errorf("%d ready nodes are named %q, and %w, or give -node-id", len(nodes), name, agentErr)
	}
	return nodes[0].ID, nil
}

// Meta reads the dynamic meta of the agent's own node.
func (c *Client) Meta(ctx context.Context) (map[string]*string, error) {
	meta, _, err := get[api.NodeMetaResponse](ctx, c, ruleNodeWrite, "/v1/client/metadata", remote.Block{})
	return meta.Dynamic, err
}

// SetMeta changes the dynamic meta of the agent's own node. Nil deletes a key.
func (c *Client) SetMeta(ctx context.Context, changes map[string]*string) error {
	return c.call(ctx, ruleNodeWrite, remote.Timeout, func(ctx context.Context, client *api.Client) error {
		_, err := client.Nodes().Meta().Apply(&api.NodeMetaApplyRequest{Meta: changes}, (&api.QueryOptions{}).WithContext(ctx))
		return err
	})
}

// answerTimeout is how long a client has to show that it is alive.
const answerTimeout = 2 * time.Second

// Silent returns the IDs of those nodes that the servers cannot reach now. Nomad
// itself takes some 20 s to call a node down, and minutes if it has lost its leader too.
func (c *Client) Silent(ctx context.Context, nodeIDs []string) map[string]bool {
	silences, _ := each(ctx, nodeIDs, func(ctx context.Context, id string) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		_, _, err := get[struct{}](ctx, c, ruleNodeRead, "/v1/client/stats?node_id="+url.QueryEscape(id), remote.Block{})
		return err != nil && !remote.IsDenied(err), nil
	})
	silent := map[string]bool{}
	for i, id := range nodeIDs {
		silent[id] = silences[i]
	}
	return silent
}
