package watcher

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// serve answers the read-only routes until ctx ends.
func serve(ctx context.Context, listener net.Listener, routes http.Handler) error {
	server := &http.Server{
		Handler:        routes,
		ReadTimeout:    5 * time.Second,
		WriteTimeout:   10 * time.Second,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func routes(readings *latest.Value[vip.Reading], h *health, m *metrics) http.Handler {
	mux := http.NewServeMux()
	// A gzip writer would take a megabyte to save a few kilobytes.
	mux.Handle("GET /v1/metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.HandleFunc("GET /v1/health", func(out http.ResponseWriter, _ *http.Request) {
		report := h.report()
		answer(out, report.Healthy, report)
	})
	mux.HandleFunc("GET /v1/vip/{name}", func(out http.ResponseWriter, req *http.Request) {
		reading, _ := readings.Get()
		if reading == nil {
			http.Error(out, "the VIPs are not known yet", http.StatusServiceUnavailable)
		} else if state, ok := reading.Find(vip.CleanName(req.PathValue("name"))); ok {
			answer(out, state.Held(), state.Summary())
		} else {
			http.Error(out, reading.Undeclared(req.PathValue("name")).Error(), http.StatusNotFound)
		}
	})
	return mux
}

func answer[T healthReport | vip.Summary](out http.ResponseWriter, ok bool, body T) {
	out.Header().Set("Content-Type", "application/json")
	if !ok {
		out.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(out).Encode(body) // it fails only if the client has gone
}
