// Package holderkey reads and writes nomad-vip's records in Consul KV:
//
//	PREFIX/NAME/holder      the holder's node name, as plain text
//	PREFIX/NAME/nodes/NODE  a Claim, one per node that holds the VIP
//
// Both are locked by the writer's session, and deleted when that ends.
package holderkey

import (
	"context"
	"encoding/json"
	"net/netip"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// format is the version of a Claim. Every later release must read it.
const format = 1

// flagHandedOver is the Consul flags of a key that is handed over. Every later release must read it.
const flagHandedOver = 1

// Claim is one node's word that it holds a VIP.
type Claim struct {
	Format    int          `json:"format"`
	Node      string       `json:"node"`
	NodeID    string       `json:"node_id"`
	Addresses []netip.Addr `json:"addresses"`
	Interface string       `json:"interface"`
	Since     time.Time    `json:"since"`
}

// Encode returns the claim as it is stored.
func (c Claim) Encode() string {
	c.Format, c.Since = format, c.Since.UTC().Truncate(time.Millisecond)
	data, _ := json.Marshal(c) // none of its fields can fail
	return string(data)
}

// DecodeClaim reads a stored claim.
func DecodeClaim(value string) (Claim, error) {
	var c Claim
	err := json.Unmarshal([]byte(value), &c)
	return c, err
}

// Record is the keys of one VIP.
type Record struct {
	Holder Key
	Claims map[string]Key // by node name
}

// HolderKey returns the key that names a VIP's holder.
func (s *Store) HolderKey(name string) string { return s.prefix + name + "/holder" }

// ClaimKey returns the key of a node's claim to a VIP.
func (s *Store) ClaimKey(name, node string) string { return s.prefix + name + "/nodes/" + node }

// Records reads every VIP's keys, by VIP name. Other keys under the prefix are ignored.
// A token that may read none of them gets a *remote.Denied, never an empty answer.
func (s *Store) Records(ctx context.Context, block remote.Block) (map[string]Record, uint64, error) {
	records := map[string]Record{}
	var index uint64
	err := s.call(ctx, s.keyRule(), block.Deadline(), func(ctx context.Context, client *api.Client) error {
		options := &api.QueryOptions{WaitIndex: block.Index, WaitTime: block.Wait}
		pairs, meta, err := client.KV().List(s.prefix, options.WithContext(ctx))
		if err != nil {
			return err
		}
		index = meta.LastIndex
		for _, pair := range pairs {
			s.file(records, pair)
		}
		if len(pairs) == 0 {
			// A list leaves out what the token may not read. Only a read of one key is refused.
			_, _, err = client.KV().Get(s.prefix, (&api.QueryOptions{}).WithContext(ctx))
		}
		return err
	})
	return records, index, err
}

func (s *Store) file(records map[string]Record, pair *api.KVPair) {
	name, rest, _ := strings.Cut(strings.TrimPrefix(pair.Key, s.prefix), "/")
	node, isClaim := strings.CutPrefix(rest, "nodes/")
	key := Key{Index: pair.ModifyIndex, Session: pair.Session, Node: node, Value: string(pair.Value), HandedOver: pair.Flags == flagHandedOver}
	record := records[name]
	switch {
	case rest == "holder":
		key.Node = key.Value
		record.Holder = key
	case isClaim && node != "":
		if record.Claims == nil {
			record.Claims = map[string]Key{}
		}
		record.Claims[node] = key
	default:
		return
	}
	records[name] = record
}
