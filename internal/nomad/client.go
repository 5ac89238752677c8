// Package nomad makes the calls to Nomad, each with a deadline, and turns
// the answers into the plain values of package model.
package nomad

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// The ACL rules that the calls need, as a policy spells them.
const (
	ruleNodeRead  = `node { policy = "read" }`
	ruleNodeWrite = `node { policy = "write" }`
	ruleAgentRead = `agent { policy = "read" }`
	ruleReadJob   = `namespace "*" { capabilities = ["read-job"] }`
)

func ruleLifecycle(namespace string) string {
	return fmt.Sprintf(`namespace %q { capabilities = ["read-job", "alloc-lifecycle"] }`, namespace)
}

func ruleVariables(namespace, path, capabilities string) string {
	return fmt.Sprintf(`namespace %q { variables { path %q { capabilities = [%s] } } }`, namespace, path, capabilities)
}

// DefaultAddress is NOMAD_ADDR, or the local agent.
func DefaultAddress() string { return api.DefaultConfig().Address }

// Client is safe for concurrent use. It takes its token and TLS settings from
// the NOMAD_* variables.
type Client struct {
	address string

	mu  sync.Mutex
	api *api.Client // nil after a failure, so that rotated certificates are read
}

// New checks the address and the TLS files. It makes no call.
func New(address string) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "unix" {
		return nil, fmt.Errorf("%q is not an address for Nomad: write it as http://127.0.0.1:4646, https://... or unix://PATH", address)
	}
	c := &Client{address: address}
	_, err = c.connect()
	return c, err
}

func (c *Client) connect() (*api.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.api == nil {
		config := api.DefaultConfig()
		config.Address = c.address
		config.Namespace = "" // in a task this is the task's own
		config.SecretID = strings.TrimSpace(config.SecretID)
		client, err := api.NewClient(config)
		if err == nil {
			config.HttpClient = &http.Client{Transport: reportingTransport{client}}
			client, err = api.NewClient(config)
		}
		if err != nil {
			return nil, fmt.Errorf("setting up the Nomad client: %w", err)
		}
		c.api = client
	}
	return c.api, nil
}

// call runs one request that needs the ACL rule. Calls hang rather than fail
// just after the leader's host dies, hence the limit.
func (c *Client) call(ctx context.Context, rule string, limit time.Duration, do func(context.Context, *api.Client) error) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	limited, cancel := withDeadline(ctx, limit)
	defer cancel()
	err = do(limited, client)
	failed := err != nil && ctx.Err() == nil
	if cause := context.Cause(limited); failed && cause != nil && !errors.Is(err, cause) {
		err = cause // a call that is cut off may say only that it was cancelled, or that its connection is closed
	}
	c.release(client, failed)
	if failed {
		return c.explain(err, rule)
	}
	return err
}

// release drops the client of a call that has failed. Other calls may still be
// using it, so each one closes its own connection as it ends.
func (c *Client) release(client *api.Client, failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if failed && c.api == client {
		c.api = nil
	}
	if c.api != client {
		client.Close()
	}
}

func (c *Client) explain(err error, rule string) error {
	var response api.UnexpectedResponseError
	answered := errors.As(err, &response)
	switch {
	case answered && (strings.Contains(response.Body(), "ACL token not found") || strings.Contains(response.Body(), "ACL token expired")):
		return &remote.Denied{System: "Nomad"}
	case answered && (response.StatusCode() == http.StatusForbidden || strings.Contains(response.Body(), "Permission denied")):
		return &remote.Denied{System: "Nomad", Rule: rule}
	case strings.HasPrefix(c.address, "unix://") && (errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EINVAL)):
		return fmt.Errorf("the Task API socket %s is missing: the agent is down, or made none because the path is too long; "+
			"keep data_dir and the task's name within 46 bytes together", strings.TrimPrefix(c.address, "unix://"))
	}
	return err
}

// get decodes the answer into a T, and returns its index.
func get[T any](ctx context.Context, c *Client, rule, path string, block remote.Block) (T, uint64, error) {
	var out T
	var index uint64
	err := c.call(ctx, rule, block.Deadline(), func(ctx context.Context, client *api.Client) error {
		meta, err := client.Raw().Query(path, &out, queryOptions(ctx, block))
		if err == nil {
			index = meta.LastIndex
		}
		return err
	})
	return out, index, err
}

func queryOptions(ctx context.Context, block remote.Block) *api.QueryOptions {
	return (&api.QueryOptions{WaitIndex: block.Index, WaitTime: block.Wait}).WithContext(ctx)
}

func put[T any](ctx context.Context, c *Client, rule, path string, body T, limit time.Duration) error {
	return c.call(ctx, rule, limit, func(ctx context.Context, client *api.Client) error {
		_, err := client.Raw().Write(path, body, nil, (&api.WriteOptions{}).WithContext(ctx))
		return err
	})
}

func notFound(err error) bool {
	var response api.UnexpectedResponseError
	return errors.As(err, &response) && response.StatusCode() == http.StatusNotFound
}
