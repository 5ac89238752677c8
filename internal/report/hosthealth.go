package report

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

func (h *Host) readHealth(ctx context.Context, address string) {
	if address == "" && h.Self != nil {
		if _, job := h.watcher(h.Self.ID); job != nil {
			var given bool
			if address, given = flagValue(job.Watcher.Flags, "http-address"); given && !isLocal(address) {
				h.unread("the watcher's health", fmt.Errorf("its job has -http-address=%s: give -watcher-address", address))
				return
			}
		}
	}
	h.Health, h.HealthErr = getHealth(ctx, cmp.Or(address, DefaultWatcherAddress))
}

// isLocal keeps a job's text from sending a request off this host.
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
	response, err := (&http.Client{Timeout: remote.Timeout, Transport: &http.Transport{}}).Do(request) // by no proxy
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
