package remote

import "sync"

// Conn shares one client between calls until one of them fails. Opening it anew reads
// the token and the certificates again, which is all that rotating them needs.
type Conn[Client any] struct {
	// Open also returns what closes the client's idle connections.
	Open func() (_ *Client, closeIdle func(), _ error)

	mu        sync.Mutex
	client    *Client
	closeIdle func()
}

// Get returns the client, and a function to call when done with it. Other calls may
// still be using a client that has failed, so each closes its own connection as it ends.
func (c *Conn[Client]) Get() (_ *Client, release func(failed bool), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		c.client, c.closeIdle, err = c.Open()
	}
	client, closeIdle := c.client, c.closeIdle
	return client, func(failed bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if failed && c.client == client {
			c.client = nil
		}
		if c.client != client {
			closeIdle()
		}
	}, err
}
