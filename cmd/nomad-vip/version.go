package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"runtime/debug"
	"strings"

	goversion "github.com/hashicorp/go-version"
)

// stamped is set by the Makefile.
var stamped string

// version always parses, since Nomad refuses to start with a plugin whose does not.
func version() string {
	candidates := []string{stamped}
	if info, ok := debug.ReadBuildInfo(); ok {
		candidates = append(candidates, info.Main.Version) // set by `go install ...@version`
	}
	for _, v := range candidates {
		if _, err := goversion.NewSemver(v); err == nil {
			return strings.TrimPrefix(v, "v")
		}
	}
	return "0.0.0-dev"
}

func defineVersion(*flag.FlagSet) runner {
	return func(_ context.Context, _ []string, stdout, _ io.Writer) error {
		_, err := fmt.Fprintln(stdout, "nomad-vip", version())
		return err
	}
}
