package plugin

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// device publishes each VIP as the device keepalived/vip/NAME.
type device struct {
	wire.UnimplementedDevicePluginServer
	watch func() *host
}

// Fingerprint streams the devices: at once, then on every change.
func (d *device) Fingerprint(_ *wire.Nothing, stream grpc.ServerStreamingServer[wire.Inventory]) error {
	var sent *wire.Inventory
	for {
		reading, changed := d.watch().monitor.Readings.Get()
		if reading != nil {
			if now := inventory(reading); !proto.Equal(now, sent) {
				if err := stream.Send(now); err != nil {
					return err
				}
				sent = now
			}
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

// inventory lists every VIP, so that the watcher learns of it on a backup too,
// and calls it healthy only while it is held. The scheduler caches feasibility
// by a class that covers a device's attributes but not its health; the held
// attribute keeps holders and backups in different classes.
func inventory(r *vip.Reading) *wire.Inventory {
	out := &wire.Inventory{}
	for _, s := range r.States {
		out.Models = append(out.Models, &wire.Inventory_Model{
			Vendor: attribute.DeviceVendor, Type: attribute.DeviceType, Name: s.Name,
			Units:      []*wire.Inventory_Unit{{Id: s.Name, Healthy: s.Held()}},
			Attributes: texts(attribute.Fields(s)),
		})
	}
	return out
}

// Reserve gives a task its VIP's address. It does not ask whether the VIP is
// still held: if not, the watcher moves the task.
func (d *device) Reserve(ctx context.Context, req *wire.Wanted) (*wire.Granted, error) {
	reading, err := d.watch().monitor.Readings.Wait(ctx)
	if err != nil {
		return nil, err
	}
	env := map[string]string{}
	for _, name := range req.GetIds() {
		state, ok := reading.Find(name)
		if !ok {
			return nil, status.Error(codes.NotFound, reading.Undeclared(name).Error())
		}
		env["VIP_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"_ADDRESS"] = state.Addresses[0].String()
	}
	return &wire.Granted{Setup: &wire.Granted_Setup{Environment: env}}, nil
}

func (*device) Stats(_ *wire.Nothing, stream grpc.ServerStreamingServer[wire.Nothing]) error {
	return hold(stream.Context())
}
