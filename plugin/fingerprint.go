package plugin

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/steering/control"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

const (
	// firstAnswer bounds how long an unreadable kernel holds up the agent's start.
	firstAnswer = 2 * time.Second
	// deletionDelay separates a removed VIP's "false" from its deletion.
	deletionDelay = time.Second
	// takeover is how long a change waits, so that the agent's work on it does not slow
	// down the program that is starting. The agent then waits 5 to 10 s anyway.
	takeover = 100 * time.Millisecond
)

// Fingerprint streams the node attributes: at once, then on every change.
func (d *driver) Fingerprint(_ *wire.Nothing, stream grpc.ServerStreamingServer[wire.NodeReport]) error {
	var sent *wire.NodeReport
	timer := time.After(firstAnswer)
	for due := false; ; {
		reading, changed := d.watch().monitor.Readings.Get()
		standings, restood := d.watch().steering.Published.Get()
		hostReport, reported := d.watch().reporter.Reports.Get()
		if hostReport != nil && standings != nil && reading != nil || due {
			report, more := d.fingerprint(reading, standings, hostReport, sent == nil, due)
			if !proto.Equal(report, sent) {
				if err := stream.Send(report); err != nil {
					return err
				}
			}
			if sent, timer = report, nil; more {
				timer = time.After(deletionDelay)
			}
		}
		select {
		case <-changed:
		case <-restood:
		case <-reported:
		case <-timer:
			due = true
			continue
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
		if due = false; sent != nil {
			select {
			case <-time.After(takeover):
			case <-stream.Context().Done():
			}
		}
	}
}

// fingerprint returns what to send, and whether deletions are still to be sent.
func (d *driver) fingerprint(r *vip.Reading, standings *control.Published, hostReport *string, first, due bool) (*wire.NodeReport, bool) {
	if r == nil {
		return &wire.NodeReport{Health: wire.NodeReport_UNHEALTHY, Description: "cannot read this host's addresses"}, false
	}
	current := attribute.Of(r)
	if standings != nil {
		maps.Copy(current, attribute.OfStandings(standings.Standings))
		current[attribute.Advised] = strconv.FormatBool(standings.Advised)
		current[attribute.SteerNamespaces] = cmp.Or(strings.Join(d.watch().steering.Namespaces, ","), ",") // empty would delete it
	}
	if hostReport != nil {
		current[hostreport.Attribute] = *hostReport
	}
	attrs, more := d.published.next(current, due && !first)
	attrs["driver.vip.version"] = d.version
	report := &wire.NodeReport{Attributes: texts(attrs), Health: wire.NodeReport_HEALTHY, Description: "holds no VIP"}
	// A changed description is a node event, so it names the VIPs and no time.
	if held := r.HeldNames(); len(held) > 0 {
		report.Description = "holds " + vip.Abridge(held)
	}
	// The driver stays healthy, or Nomad would keep every job with a share task off the node.
	if r.Problem != "" {
		report.Description += "; " + r.Problem
	}
	return report, more
}

func texts(values map[string]string) map[string]*wire.Text {
	out := make(map[string]*wire.Text, len(values))
	for key, value := range values {
		out[key] = &wire.Text{Is: &wire.Text_Text{Text: value}}
	}
	return out
}

// published remembers the attributes that the node may have. Nomad keeps a key
// that a fingerprint leaves out, and deletes one that is sent empty only if the
// fingerprint before had a value for it.
type published struct {
	mu    sync.Mutex
	attrs map[string]string
}

// next returns the attributes to send when current is the truth. Keys that have
// gone are kept, with held as false, until a call with remove set sends them
// empty. The second result says that there are such keys.
func (p *published) next(current map[string]string, remove bool) (map[string]string, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	send, keep := maps.Clone(current), maps.Clone(current)
	for key, value := range p.attrs {
		if _, ok := current[key]; ok {
			continue
		}
		if _, field := attribute.SplitKey(key); field == attribute.FieldHeld {
			value = "false"
		}
		if remove {
			send[key] = ""
		} else {
			send[key], keep[key] = value, value
		}
	}
	p.attrs = keep
	return send, len(keep) > len(current)
}
