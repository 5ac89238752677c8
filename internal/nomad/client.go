// Package nomad makes the calls to Nomad, each with a deadline, and turns
// the answers into the plain values of package model.
package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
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
	// token, if set, replaces NOMAD_TOKEN.
	token func() string
	conn  remote.Conn[api.Client]
}

// New checks the address and the TLS files. It makes no call.
func New(address string) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "unix" {
		return nil, fmt.Errorf("%q is not an address for Nomad: write it as http://127.0.0.1:4646, https://... or unix://PATH", address)
	}
	c := &Client{address: address}
	c.conn.Open = c.open
	_, _, err = c.conn.Get()
	return c, err
}

func (c *Client) open() (*api.Client, func(), error) {
	config := api.DefaultConfig()
	config.Address = c.address
	config.Namespace = "" // in a task this is the task's own
	if c.token != nil {
		config.SecretID = c.token()
	}
	config.SecretID = strings.TrimSpace(config.SecretID)
	plain, err := api.NewClient(config)
	if err != nil {
		return nil, nil, fmt.Errorf("setting up the Nomad client: %w", err)
	}
	config.HttpClient = &http.Client{Transport: reportingTransport{plain}}
	client, err := api.NewClient(config)
	return client, plain.Close, err
}

// call runs one request that needs the ACL rule. Calls hang rather than fail
// just after the leader's host dies, hence the limit.
func (c *Client) call(ctx context.Context, rule string, limit time.Duration, do func(context.Context, *api.Client) error) error {
	client, release, err := c.conn.Get()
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
	release(failed && !notFound(err))
	if failed {
		return c.explain(err, rule)
	}
	return err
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
		return noSocket(strings.TrimPrefix(c.address, "unix://"))
	}
	return err
}

// noSocket is the path of a Task API that is not there.
type noSocket string

func (path noSocket) Error() string {
	return "the Task API socket " + string(path) + " is missing: the agent is down, or made none because the path is too long; " +
		"keep data_dir and the task's name within 46 bytes together"
}

// query passes the answer to decode, and returns its index. An answer of "not found" has one too.
func (c *Client) query(ctx context.Context, rule, path string, block remote.Block, decode func(io.Reader) error) (index uint64, err error) {
	err = c.call(context.WithValue(ctx, indexKey{}, &index), rule, block.Deadline(), func(ctx context.Context, client *api.Client) error {
		body, err := client.Raw().Response(path, (&api.QueryOptions{WaitIndex: block.Index, WaitTime: block.Wait}).WithContext(ctx))
		if err != nil {
			return err
		}
		defer body.Close()
		return decode(body)
	})
	return index, err
}

// get decodes the answer into a T, and returns its index.
func get[T any](ctx context.Context, c *Client, rule, path string, block remote.Block) (out T, index uint64, err error) {
	index, err = c.query(ctx, rule, path, block, func(body io.Reader) error { return json.NewDecoder(body).Decode(&out) })
	return out, index, err
}

func put[T any](ctx context.Context, c *Client, rule, path string, body T, limit time.Duration) error {
	return c.call(ctx, rule, limit, func(ctx context.Context, client *api.Client) error {
		_, err := client.Raw().Write(path, body, nil, (&api.WriteOptions{}).WithContext(ctx))
		return err
	})
}

func hasStatus(err error, code int) bool {
	response, answered := errors.AsType[api.UnexpectedResponseError](err)
	return answered && response.StatusCode() == code
}

func notFound(err error) bool { return hasStatus(err, http.StatusNotFound) }
