package watcher

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

var errNoVIPs = errors.New("this node's attributes name no VIP: load the plugin, or give the watcher -vip or -keepalived-conf")

const pluginProblem = "the plugin cannot read keepalived's config: `nomad-vip doctor` on this node gives the cause"

// attributeSource is the monitor.Source of a watcher that has no other. It takes
// the VIPs from the node's attributes, which lag the plugin by 5 to 10 seconds.
type attributeSource struct {
	nodes  *latest.Value[nomad.Node]
	health *health
}

func (s attributeSource) Follow(ctx context.Context, earlier vip.Declaration, declared *latest.Value[vip.Declaration], _ hclog.Logger) {
	if len(earlier.VIPs) > 0 {
		declared.Set(vip.Declaration{VIPs: earlier.VIPs, Partial: earlier.Partial})
	}
	report := s.health.reporter(targetNomad, "learn the vips")
	for node := range s.nodes.All(ctx) {
		last, _ := declared.Get()
		if next := declaration(*node, last); next == nil {
			report(errNoVIPs)
		} else if report(nil); !reflect.DeepEqual(next, last) {
			declared.Set(*next)
		}
	}
}

// declaration returns what to watch, given the node and what was watched last.
// Either declaration is nil while nothing is known.
func declaration(node nomad.Node, last *vip.Declaration) *vip.Declaration {
	if !node.HasDeclared {
		return last // a plugin that has crashed undeclares nothing
	}
	d := &vip.Declaration{VIPs: node.Declared}
	switch driver := node.Driver; {
	case driver == nil:
	case driver.Attributes[attribute.List] == attribute.ListPartial:
		d.Problem, d.Partial = pluginProblem, last == nil || last.Partial
		if last != nil {
			d.VIPs = slices.Concat(d.VIPs, missingFrom(d.VIPs, last.VIPs))
		}
	case driver.Attributes[attribute.List] == attribute.ListLastGood:
		d.Problem = pluginProblem
	}
	return d
}

// missingFrom returns the earlier VIPs that share no name or address with a listed one.
func missingFrom(listed, earlier []vip.VIP) []vip.VIP {
	return slices.DeleteFunc(slices.Clone(earlier), func(old vip.VIP) bool {
		return slices.ContainsFunc(listed, func(v vip.VIP) bool { return v.Name == old.Name || v.Overlaps(old) })
	})
}
