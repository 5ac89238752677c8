package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// Health is a watcher's answer at /v1/health.
type Health struct {
	Stalled []string          `json:"stalled"`
	Targets map[string]string `json:"targets"`
}

// DefaultWatcherAddress is where a watcher listens unless its job says otherwise.
const DefaultWatcherAddress = "127.0.0.1:9476"

func (snap *Snapshot) readHealth(ctx context.Context, address string) {
	if address == "" && snap.Self != nil {
		if _, job := snap.watcherIn(snap.Self.ID); job != nil {
			var given bool
			if address, given = flagValue(job.Watcher.Watch, "http-address"); given && !isLocal(address) {
				snap.unread("the watcher's health", fmt.Errorf("its job has -http-address=%s: give -watcher-address", address))
				return
			}
		}
	}
	snap.Health, snap.HealthErr = getHealth(ctx, cmp.Or(address, DefaultWatcherAddress))
}

// isLocal reports whether an address is on this host. An address from a job
// is used only then, so that a job cannot make doctor call another host.
func isLocal(address string) bool {
	host, port, _ := net.SplitHostPort(address)
	_, err := strconv.ParseUint(port, 10, 16)
	addr := addressIn(host)
	return err == nil && (host == "" || host == "localhost" || addr.IsLoopback() || addr.IsUnspecified())
}

func getHealth(ctx context.Context, address string) (*Health, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/v1/health", nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: remote.Timeout, Transport: &http.Transport{}}).Do(request) // this Transport uses no proxy
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var health Health
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&health); err != nil || health.Targets == nil {
		return nil, fmt.Errorf("what answers at %s is not a watcher", address)
	}
	return &health, nil
}
