package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nomadvip/nomad-vip/internal/share"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// driver is the "vip" task driver. Its tasks start no process.
type driver struct {
	wire.UnimplementedDriverServer
	version   string
	watch     func() *host
	published published
	notes     chan *wire.TaskNote

	mu    sync.Mutex
	tasks map[string]*task
}

// newDriver takes the VIPs of an earlier process, whose attributes the node still has.
func newDriver(version string, earlier []vip.VIP, watch func() *host) *driver {
	d := &driver{version: version, watch: watch, notes: make(chan *wire.TaskNote, 1024), tasks: map[string]*task{}}
	var before vip.Reading
	for _, v := range earlier {
		before.States = append(before.States, vip.State{VIP: v})
	}
	d.published.attrs = attribute.Of(&before)
	for _, v := range earlier {
		d.published.attrs[attribute.StandingKey(v.Name)] = "{}"
	}
	return d
}

func (*driver) TaskConfigSchema(context.Context, *wire.Nothing) (*wire.Schema, error) {
	return schemaOf[taskConfig](), nil
}

func (*driver) Capabilities(context.Context, *wire.Nothing) (*wire.Abilities, error) {
	return &wire.Abilities{List: &wire.Abilities_List{
		Networks: []wire.Abilities_Network{wire.Abilities_HOST, wire.Abilities_GROUP, wire.Abilities_TASK, wire.Abilities_NONE},
		NoLogs:   true, // spares each task a logmon process
	}}, nil
}

func (d *driver) StartTask(ctx context.Context, req *wire.Start) (*wire.Started, error) {
	reading, err := d.watch().monitor.Readings.Wait(ctx)
	if err != nil {
		return nil, err
	}
	config, unknown, err := decode[taskConfig](req.GetTask().GetCtyMsgpack())
	if len(unknown) > 0 { // without them it would not do what the job asks
		err = fmt.Errorf("the task sets %s, which nomad-vip %s lacks: upgrade the plugin, or change the job", strings.Join(unknown, " and "), d.version)
	}
	var t *task
	if err == nil {
		t, err = newTask(config, req.GetTask(), reading)
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	handle, err := t.handle(req.GetTask())
	if err == nil && t.Role == sharer {
		d.watch().steering.AwaitTrial(ctx, t.session(), func() {
			d.note(req.GetTask(), "Waiting until this version of the job has served on another host")
		})
		err = share.Install(t.Dir)
	}
	if err == nil {
		t, err = d.add(req.GetTask().GetId(), t)
	}
	if err != nil {
		return nil, err
	}
	d.note(req.GetTask(), t.note(reading))
	return &wire.Started{Handle: handle}, nil
}

func (d *driver) RecoverTask(_ context.Context, req *wire.Recover) (*wire.Nothing, error) {
	t, err := recoverTask(req.GetHandle())
	if err == nil {
		t, err = d.add(req.GetHandle().GetTask().GetId(), t)
	}
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	t.unannounced.Store(req.GetHandle().GetTask())
	return &wire.Nothing{}, nil
}

// WaitTask judges the task only while Nomad is listening, so that a VIP that
// came and went while the agent was down opens no gate.
func (d *driver) WaitTask(ctx context.Context, ref *wire.TaskRef) (*wire.Ended, error) {
	t, err := d.find(ref)
	if err != nil {
		return nil, err // never an exit code: 0 would open a gate
	}
	for {
		reading, changed := d.watch().monitor.Readings.Get()
		d.announce(t, reading)
		t.observe(reading)
		select {
		case <-t.done:
			return t.result, nil
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// announce gives a recovered task one event, now that Nomad waits for it. If the agent died while
// the task was about to restart, Nomad has marked it as running and told nobody. Until the
// next event the servers show it as pending, and the tasks behind a share task do not start.
func (d *driver) announce(t *task, reading *vip.Reading) {
	if reading == nil {
		return
	}
	if nomads := t.unannounced.Swap(nil); nomads != nil {
		d.note(nomads, t.note(reading))
	}
}

func (d *driver) StopTask(_ context.Context, ref *wire.TaskRef) (*wire.Nothing, error) {
	t, err := d.find(ref)
	if err != nil {
		return nil, err
	}
	t.stop()
	return &wire.Nothing{}, nil
}

func (d *driver) DestroyTask(_ context.Context, ref *wire.TaskRef) (*wire.Nothing, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t, ok := d.tasks[ref.GetId()]; ok {
		t.stop()
		delete(d.tasks, ref.GetId())
	}
	return &wire.Nothing{}, nil
}

func (*driver) TaskStats(_ *wire.TaskRef, stream grpc.ServerStreamingServer[wire.Nothing]) error {
	return hold(stream.Context())
}

// TaskEvents streams the lines that `nomad alloc status` shows.
func (d *driver) TaskEvents(_ *wire.Nothing, stream grpc.ServerStreamingServer[wire.TaskNote]) error {
	for {
		select {
		case note := <-d.notes:
			if err := stream.Send(note); err != nil {
				return err
			}
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

// note drops the line rather than hold up a task when Nomad is not reading.
func (d *driver) note(t *wire.Task, message string) {
	now := time.Now()
	select {
	case d.notes <- &wire.TaskNote{
		TaskId: t.GetId(), AllocationId: t.GetAllocationId(), TaskName: t.GetName(), Message: message,
		Time: &wire.TaskNote_Time{Seconds: now.Unix(), Nanos: int32(now.Nanosecond())},
	}:
	default:
	}
}

// add returns the task that has the ID. That may be an earlier one: an agent that reattaches recovers those too.
func (d *driver) add(id string, t *task) (kept *task, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if earlier, ok := d.tasks[id]; ok {
		return earlier, nil
	}
	if t.Role == sharer {
		if t.stopSharing, err = d.serveShare(t.stored); err != nil {
			return nil, err
		}
	}
	d.tasks[id] = t
	return t, nil
}

// errNoTask has the words that Nomad looks for.
var errNoTask = errors.New("task not found for given id")

func (d *driver) find(ref *wire.TaskRef) (*task, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	t, ok := d.tasks[ref.GetId()]
	if !ok {
		return nil, errNoTask
	}
	return t, nil
}
