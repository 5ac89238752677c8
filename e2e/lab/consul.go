package lab

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"
)

// Key returns the value of a VIP's holder key, or "" if there is none.
func (l *Lab) Key(vip string) (string, error) {
	pair, _, err := l.Consul.KV().Get("nomad-vip/"+vip+"/holder", nil)
	if pair == nil {
		return "", err
	}
	return string(pair.Value), nil
}

// AwaitKey waits until the holder key names h, or with nil is absent.
func (l *Lab) AwaitKey(vip string, h *Host) {
	l.t.Helper()
	var want string
	if h != nil {
		want = h.Name
	}
	l.Await(fmt.Sprintf("the key of %s to name %v", vip, h), func() error {
		got, err := l.Key(vip)
		return cmp.Or(err, Equal(got, want))
	})
}

// Claimed returns an error unless exactly these hosts, in order of name, claim the VIP.
func (l *Lab) Claimed(vip string, hosts ...*Host) error {
	keys, _, err := l.Consul.KV().Keys("nomad-vip/"+vip+"/nodes/", "", nil)
	var got, want []string
	for _, key := range keys {
		got = append(got, path.Base(key))
	}
	for _, h := range hosts {
		want = append(want, h.Name)
	}
	return cmp.Or(err, Equal(strings.Join(got, ","), strings.Join(want, ",")))
}

// AwaitClaims waits until Claimed.
func (l *Lab) AwaitClaims(vip string, hosts ...*Host) {
	l.t.Helper()
	l.Await(fmt.Sprintf("claims to %s by %v", vip, hosts), func() error { return l.Claimed(vip, hosts...) })
}

// ConsulLeader returns the host of Consul's leader.
func (l *Lab) ConsulLeader() *Host {
	l.t.Helper()
	return l.leader(l.Consul.Status().Leader)
}

// KeyHistory follows a holder key with blocking queries. The function that it
// returns ends that, and gives each value seen, with "-" for an absent key.
func (l *Lab) KeyHistory(vip string) func() string {
	l.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	l.t.Cleanup(cancel)
	var seen []string
	read := func(ctx context.Context, index uint64) (uint64, error) {
		options := &consul.QueryOptions{WaitIndex: index, WaitTime: 5 * time.Second}
		pair, meta, err := l.Consul.KV().Get("nomad-vip/"+vip+"/holder", options.WithContext(ctx))
		if err != nil {
			return 0, err
		}
		value := "-"
		if pair != nil {
			value = string(pair.Value)
		}
		seen = slices.Compact(append(seen, value))
		return meta.LastIndex, nil
	}
	index, err := read(ctx, 0)
	l.Must(err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			if index, err = read(ctx, index); err != nil {
				time.Sleep(20 * time.Millisecond)
			}
		}
	}()
	return func() string {
		cancel()
		<-done
		_, err := read(context.Background(), 0)
		l.Must(err)
		return strings.Join(seen, " ")
	}
}
