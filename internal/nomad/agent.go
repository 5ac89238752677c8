package nomad

import (
	"context"
	"encoding/json"
	"net/netip"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

// Agent is the configuration that an agent runs with.
type Agent struct {
	// NodeID is empty unless it is a client.
	NodeID string
	Server bool
	// FailoverHeartbeatTTL is zero where it is not set.
	FailoverHeartbeatTTL time.Duration
	// RPCTimeout is how long it waits on a dead server, or zero where that is not set.
	RPCTimeout time.Duration
	// RetriesForever has "Nomad" and "Consul" if its templates never give up on those servers.
	RetriesForever []string
	// Advertised has the addresses in use by the keys of the advertise block.
	Advertised map[string]string
	PluginDir  string
	Plugins    []PluginBlock
	// Options is the client's options block.
	Options map[string]string
}

// PluginBlock is a plugin block, with its config read as if it were nomad-vip's.
type PluginBlock struct {
	Label    string
	Settings source.Settings
	TrackDir string
}

// Agent asks the agent about itself.
func (c *Client) Agent(ctx context.Context) (Agent, error) {
	type self struct {
		Config struct {
			PluginDir      string
			AdvertiseAddrs struct{ HTTP, RPC, Serf string }
			Client         struct {
				Options        map[string]string
				TemplateConfig struct{ NomadRetry, ConsulRetry struct{ Attempts *int } }
			}
			RPC    struct{ KeepAliveInterval, ConnectionWriteTimeout time.Duration }
			Server struct {
				Enabled              bool
				FailoverHeartbeatTTL time.Duration
			}
			Plugins []struct {
				Name   string
				Config struct {
					VIPs     configText
					Conf     configText `json:"keepalived_conf"`
					ConfigID configText `json:"keepalived_config_id"`
					Require  configText `json:"require_keepalived"`
					TrackDir configText `json:"track_dir"`
				}
			}
		}
		Stats struct {
			Client struct {
				NodeID string `json:"node_id"`
			}
		}
	}
	w, _, err := get[self](ctx, c, ruleAgentRead, "/v1/agent/self", remote.Block{})
	config := w.Config
	agent := Agent{
		NodeID: w.Stats.Client.NodeID, Server: config.Server.Enabled, FailoverHeartbeatTTL: config.Server.FailoverHeartbeatTTL,
		Advertised: map[string]string{"http": config.AdvertiseAddrs.HTTP}, PluginDir: config.PluginDir, Options: config.Client.Options,
	}
	if rpc := config.RPC; rpc.KeepAliveInterval > 0 && rpc.ConnectionWriteTimeout > 0 {
		agent.RPCTimeout = rpc.KeepAliveInterval + rpc.ConnectionWriteTimeout
	}
	for system, attempts := range map[string]*int{
		systemNomad: config.Client.TemplateConfig.NomadRetry.Attempts, systemConsul: config.Client.TemplateConfig.ConsulRetry.Attempts,
	} {
		if attempts != nil && *attempts == 0 {
			agent.RetriesForever = append(agent.RetriesForever, system)
		}
	}
	if agent.Server {
		agent.Advertised["rpc"], agent.Advertised["serf"] = config.AdvertiseAddrs.RPC, config.AdvertiseAddrs.Serf
	}
	for _, p := range config.Plugins {
		settings := source.Settings{KeepalivedConf: string(p.Config.Conf), ConfigID: string(p.Config.ConfigID)}
		_ = json.Unmarshal([]byte(p.Config.VIPs), &settings.VIPs) // unset, or another plugin's key
		if p.Config.Require != "" {
			settings.RequireKeepalived = new(p.Config.Require == "true")
		}
		agent.Plugins = append(agent.Plugins, PluginBlock{p.Name, settings, string(p.Config.TrackDir)})
	}
	return agent, err
}

// Server is a live Nomad server.
type Server struct {
	Name, Version string
	// Address is where clients call it.
	Address netip.Addr
}

// Servers returns the live servers of the agent's region.
func (c *Client) Servers(ctx context.Context) ([]Server, error) {
	w, _, err := get[api.ServerMembers](ctx, c, ruleNodeRead, "/v1/agent/members", remote.Block{})
	var servers []Server
	for _, m := range w.Members {
		if m.Status == "alive" && m.Tags["region"] == w.ServerRegion {
			address, _ := netip.ParseAddr(m.Tags["rpc_addr"]) // an invalid one matches nothing
			servers = append(servers, Server{Name: m.Name, Version: m.Tags["build"], Address: address})
		}
	}
	return servers, err
}
