package keepalived

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func FuzzRead(f *testing.F) {
	for _, seed := range slices.Concat(allForms(), refused, refusedIncludes) {
		f.Add(seed.conf, a1)
	}
	f.Fuzz(func(t *testing.T, conf, included string) {
		files := tree{"a": included, "d/a": included, "d/b.conf": b2}.inMemory(conf)
		config, inputs, err := read(files, mainFile, "n1")
		if inputs.Changed() {
			t.Error("changed without a write")
		}
		messages := config.Warnings
		if err != nil {
			if !reflect.DeepEqual(config, Config{}) {
				t.Errorf("got %v along with an error", config)
			}
			messages = []string{err.Error()}
		}
		for _, message := range messages {
			if strings.ContainsAny(message, "\r\n") || !strings.Contains(message, ": ") {
				t.Errorf("malformed message %q", message)
			}
		}

		names := map[string]bool{}
		for _, in := range config.Instances {
			if names[in.Name] || len(in.Addresses) == 0 || in.At.Line < 1 {
				t.Errorf("malformed instance %+v", in)
			}
			names[in.Name] = true
			seen := map[netip.Addr]bool{}
			for _, addr := range in.Addresses {
				if seen[addr] || !addr.IsValid() || addr.Zone() != "" {
					t.Errorf("malformed address %v", addr)
				}
				seen[addr] = true
			}
		}
	})
}
