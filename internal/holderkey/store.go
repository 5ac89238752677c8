package holderkey

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// DefaultPrefix is where the keys are unless the user says otherwise.
const DefaultPrefix = "nomad-vip"

// DefaultAddress is CONSUL_HTTP_ADDR, or the local agent.
func DefaultAddress() string {
	return cmp.Or(os.Getenv(api.HTTPAddrEnvName), "127.0.0.1:8500")
}

// Store is safe for concurrent use. It takes its token and TLS settings from the
// CONSUL_* variables.
type Store struct {
	address string
	prefix  string // ends in a slash
	conn    remote.Conn[api.Client]
}

// badPrefix matches what a URL path would not carry unchanged.
var badPrefix = regexp.MustCompile(`^$|//|(^|/)\.\.?(/|$)|\p{C}`)

// New checks the address, the prefix and the token and TLS files. It makes no call.
func New(address, prefix string) (*Store, error) {
	trimmed := strings.Trim(strings.TrimSpace(prefix), "/")
	if badPrefix.MatchString(trimmed) {
		return nil, fmt.Errorf("%q is not a Consul key prefix: write a path such as %s", prefix, DefaultPrefix)
	}
	s := &Store{address: address, prefix: trimmed + "/"}
	s.conn.Open = s.open
	_, _, err := s.conn.Get()
	return s, err
}

func (s *Store) open() (*api.Client, func(), error) {
	config := api.DefaultConfig()
	config.Address = s.address
	client, err := api.NewClient(config)
	if err != nil {
		return nil, nil, fmt.Errorf("setting up the Consul client: %w", err)
	}
	return client, config.HttpClient.CloseIdleConnections, nil
}

func (s *Store) keyRule() string {
	return fmt.Sprintf(`key_prefix %q { policy = "write" }`, s.prefix)
}

const sessionRule = `session_prefix "" { policy = "write" }`

// call runs one request that needs the ACL rule.
func (s *Store) call(ctx context.Context, rule string, limit time.Duration, do func(context.Context, *api.Client) error) error {
	client, release, err := s.conn.Get()
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err = do(limited, client)
	failed := err != nil && ctx.Err() == nil
	if release(failed); !failed {
		return err
	}
	// The library gives some refusals as text only.
	switch text := err.Error(); {
	case strings.Contains(text, "ACL not found"):
		return &remote.Denied{System: "Consul"}
	case strings.Contains(text, "Permission denied"), strings.Contains(text, "response code: 403"):
		return &remote.Denied{System: "Consul", Rule: rule}
	}
	return err
}
