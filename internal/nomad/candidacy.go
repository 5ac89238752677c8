package nomad

import (
	"time"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// Candidacy is what a node has said of one VIP that it declares.
type Candidacy struct {
	vip.VIP
	Held bool
	// Since is when Held last changed. Without a report it is the node's last update of any kind.
	Since time.Time
	// Standing is zero unless Reported.
	vip.Standing
	Reported bool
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
				all[i] = Candidacy{v, r.Held, r.Since, r.Standing, true}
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
