package plugin

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/msgpack"
	"google.golang.org/grpc"

	"github.com/nomadvip/nomad-vip/internal/hostreport/collect"
	"github.com/nomadvip/nomad-vip/internal/steering/control"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/monitor"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// fakeHost stands in for the monitor. It belongs in a synctest bubble.
type fakeHost struct {
	monitor.Monitor
	steering control.Controller
	reporter collect.Collector
}

func (k *fakeHost) watch() *host { return &host{&k.Monitor, &k.steering, &k.reporter, nil} }

// show returns once the plugin has dealt with the reading.
func (k *fakeHost) show(r vip.Reading) {
	if published, _ := k.steering.Published.Get(); published == nil {
		k.steering.Published.Set(control.Published{})
		k.reporter.Reports.Set("{}")
	}
	k.Readings.Set(r)
	synctest.Wait()
}

// reading takes words: +NAME for a VIP that is held and -NAME for one that is
// not, either with =ADDR if that matters or <FORMER if it had another name, and "unknown" and "broken".
func reading(words string) vip.Reading {
	var r vip.Reading
	for word := range strings.FieldsSeq(words) {
		switch word {
		case "unknown":
			r.Unknown = true
		case "broken":
			r.Problem = "keepalived.conf:3: unbalanced braces"
		default:
			spec, former, _ := strings.Cut(word[1:], "<")
			name, addr, given := strings.Cut(spec, "=")
			if !given {
				addr = netip.AddrFrom4([4]byte{192, 0, 2, name[0]}).String()
			}
			s := vip.State{VIP: vip.VIP{Name: name, Addresses: []netip.Addr{netip.MustParseAddr(addr)}, FormerNames: strings.Fields(former)}, Reason: vip.Absent}
			if word[0] == '+' {
				s.Reason = vip.Held
			}
			r.States = append(r.States, s)
		}
	}
	return r
}

// stream is Nomad's end of a server stream.
type stream[T any] struct {
	grpc.ServerStream
	ctx  context.Context
	sent chan *T
}

func (s *stream[T]) Context() context.Context { return s.ctx }

func (s *stream[T]) Send(message *T) error {
	s.sent <- message
	return nil
}

// open fails the test if the stream ends by itself: Nomad would reopen it without pause.
func open[R, T any](t *testing.T, method func(*R, grpc.ServerStreamingServer[T]) error) *stream[T] {
	s := &stream[T]{ctx: t.Context(), sent: make(chan *T, 16)}
	go func() {
		if err := method(new(R), s); s.ctx.Err() == nil {
			t.Errorf("the stream ended: %v", err)
		}
	}()
	return s
}

// only returns the one message since the last call, or nil if there is none.
func (s *stream[T]) only(t *testing.T) *T {
	t.Helper()
	synctest.Wait()
	if len(s.sent) > 1 {
		t.Fatalf("%d messages were sent", len(s.sent))
	}
	select {
	case message := <-s.sent:
		return message
	default:
		return nil
	}
}

// block encodes a config block as Nomad does, with null for each unset key.
func block[C config](t *testing.T, set map[string]cty.Value) []byte {
	values := map[string]cty.Value{}
	for key, keyType := range typeOf[C]().AttributeTypes() {
		values[key] = cty.NullVal(keyType)
	}
	for key, value := range set {
		values[key] = value
	}
	return encode(t, values)
}

// encode returns a config block with exactly these keys.
func encode(t *testing.T, values map[string]cty.Value) []byte {
	object := cty.ObjectVal(values)
	data, err := msgpack.Marshal(object, object.Type())
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestServicesHaveTheNamesThatNomadCalls(t *testing.T) {
	for kind, want := range map[wire.Identity_Kind]string{
		wire.Identity_DRIVER: "hashicorp.nomad.plugins.drivers.proto.Driver",
		wire.Identity_DEVICE: "hashicorp.nomad.plugins.device.DevicePlugin",
	} {
		server, b := grpc.NewServer(), newBase(kind, "1.2.3", hclog.NewNullLogger())
		err := services{base: b}.GRPCServer(nil, server)
		got := slices.Sorted(maps.Keys(server.GetServiceInfo()))
		if err != nil || !slices.Equal(got, []string{"hashicorp.nomad.plugins.base.proto.BasePlugin", want}) {
			t.Errorf("%s: got %q, %v", kind, got, err)
		}
		info, err := b.PluginInfo(t.Context(), nil)
		if err != nil || info.Kind != kind || info.Name != "vip" || info.Version != "1.2.3" || !slices.Equal(info.ApiVersions, []string{"v0.1.0"}) {
			t.Errorf("%s: got %v, %v", kind, info, err)
		}
	}
}
