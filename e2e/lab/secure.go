package lab

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"syscall"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"
)

// tlsDir is where the hosts of a Secure lab have their certificates.
const tlsDir = "/opt/tls"

// consulRootToken has every right in the Consul of a Secure lab.
const consulRootToken = "55555555-6666-7777-8888-999999999999"

// secureWatcherVars make the watcher's job fit a Secure lab.
var secureWatcherVars = []string{"consul_address=127.0.0.1:8501", "consul_token=true", "consul_tls=true"}

const secureNomadConfig = `
tls {
  http                   = true
  rpc                    = true
  ca_file                = "` + tlsDir + `/ca.pem"
  cert_file              = "` + tlsDir + `/agent.pem"
  key_file               = "` + tlsDir + `/agent-key.pem"
  verify_server_hostname = true
  verify_https_client    = true
}
`

const secureConsulConfig = `
ports {
  http  = -1
  https = 8501
}
ca_file                = "` + tlsDir + `/ca.pem"
cert_file              = "` + tlsDir + `/agent.pem"
key_file               = "` + tlsDir + `/agent-key.pem"
verify_incoming        = true
verify_outgoing        = true
verify_server_hostname = true
acl {
  enabled        = true
  default_policy = "deny"
  tokens {
    master = "` + consulRootToken + `"
    agent  = "` + consulRootToken + `"
  }
}
`

// trust is one stage in the life of a lab's certificates.
type trust struct {
	// bundle has every authority that is trusted.
	bundle string
	// The agents' certificates, and the one for operators and the watcher.
	server, client, cli *credential
}

func (l *Lab) newTrust() trust {
	authority := l.newAuthority()
	return trust{
		bundle: authority.certPEM,
		server: l.issue(authority, "server.global.nomad", "server.dc1.consul", "localhost"),
		client: l.issue(authority, "client.global.nomad", "client.dc1.consul", "localhost"),
		cli:    l.issue(authority, "cli.global.nomad"),
	}
}

// role returns the first label of the names in the host's certificate.
func (h *Host) role(t *trust) (string, *credential) {
	if h.isServer() {
		return "server", t.server
	}
	return "client", t.client
}

// installTLS writes the host's certificates, and its agents' config for them.
func (h *Host) installTLS() {
	t := h.lab.trust.Load()
	_, agent := h.role(t)
	for path, text := range map[string]string{
		tlsDir + "/ca.pem":              t.bundle,
		tlsDir + "/agent.pem":           agent.certPEM,
		tlsDir + "/agent-key.pem":       agent.keyPEM,
		tlsDir + "/cli.pem":             t.cli.certPEM,
		tlsDir + "/cli-key.pem":         t.cli.keyPEM,
		NomadDir + "/secure.hcl":        secureNomadConfig,
		"/opt/consul/config/secure.hcl": secureConsulConfig,
	} {
		h.store(path, text)
	}
}

// OperatorEnv returns the NAME=VALUE variables that give a shell on the host
// full rights in Nomad and Consul.
func (h *Host) OperatorEnv() []string {
	env := []string{"NOMAD_TOKEN=" + rootToken}
	t := h.lab.trust.Load()
	if t == nil {
		return env
	}
	role, _ := h.role(t)
	for _, system := range []string{"NOMAD", "CONSUL"} {
		env = append(env, system+"_CACERT="+tlsDir+"/ca.pem",
			system+"_CLIENT_CERT="+tlsDir+"/cli.pem", system+"_CLIENT_KEY="+tlsDir+"/cli-key.pem")
	}
	return append(env,
		"NOMAD_ADDR=https://127.0.0.1:4646", "NOMAD_TLS_SERVER_NAME="+role+".global.nomad",
		"CONSUL_HTTP_ADDR=https://127.0.0.1:8501", "CONSUL_TLS_SERVER_NAME="+role+".dc1.consul",
		"CONSUL_HTTP_TOKEN="+consulRootToken)
}

// config is for a client that has the operators' certificate.
func (t *trust) config() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(t.bundle))
	return &tls.Config{
		ServerName: "localhost", RootCAs: roots,
		Certificates: []tls.Certificate{{Certificate: [][]byte{t.cli.cert.Raw}, PrivateKey: t.cli.key}},
	}
}

func (l *Lab) dialServerTLS(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := l.dialServer(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return tls.Client(conn, l.trust.Load().config()), nil
}

// ConsulToken returns a new token that has these rules, in a policy of this name.
func (l *Lab) ConsulToken(name, rules string) *consul.ACLToken {
	l.t.Helper()
	var policy *consul.ACLPolicy
	l.Await("Consul to take the policy "+name, func() (err error) { // it starts in its legacy ACL mode
		policy, _, err = l.Consul.ACL().PolicyCreate(&consul.ACLPolicy{Name: name, Rules: rules}, nil)
		return err
	})
	token, _, err := l.Consul.ACL().TokenCreate(&consul.ACLToken{Policies: []*consul.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
	l.Must(err)
	return token
}

// SetWatcherToken gives the watchers a Consul token, and returns once they all have the file.
func (l *Lab) SetWatcherToken(token *consul.ACLToken) {
	l.t.Helper()
	l.WatcherToken = token
	l.storeSecrets()
}

// storeSecrets writes the Nomad variable of the watcher's job, and waits until
// each allocation that has a secrets directory has rendered it.
func (l *Lab) storeSecrets() {
	l.t.Helper()
	t := l.trust.Load()
	items := nomad.VariableItems{
		"consul_token": l.WatcherToken.SecretID,
		"consul_ca":    t.bundle, "consul_cert": t.cli.certPEM, "consul_key": t.cli.keyPEM,
	}
	l.Await("Nomad to take the watcher's secrets", func() error {
		_, _, err := l.Nomad.Variables().Update(&nomad.Variable{Path: "nomad/jobs/nomad-vip", Items: maps.Clone(items)}, nil)
		return err
	})
	l.Await("the watchers to have their secrets", func() error {
		for _, h := range l.Clients {
			for name, want := range items {
				paths, _ := filepath.Glob(h.Path("/opt/nomad/data/alloc/*/watch/secrets/variable_" + name))
				for _, path := range paths {
					if got, _ := os.ReadFile(path); string(got) != want {
						return fmt.Errorf("%s has an old %s", h.Name, name)
					}
				}
			}
		}
		return nil
	})
}

// RotateCertificates replaces the authority and every certificate, with no
// restart, in the three stages of docs/security.md. It returns once no agent
// accepts the old ones.
func (l *Lab) RotateCertificates() {
	l.t.Helper()
	old, fresh := *l.trust.Load(), l.newTrust()
	trusting, using := old, fresh
	trusting.bundle, using.bundle = old.bundle+fresh.bundle, old.bundle+fresh.bundle

	l.distribute("trust both authorities", trusting, func(h *Host, port string) error { return h.greet(port, &using) })
	l.distribute("use the new certificates", using, func(h *Host, port string) error { return h.greet(port, &fresh) })
	l.distribute("trust the new authority alone", fresh, func(h *Host, port string) error {
		if h.greet(port, &trusting) == nil {
			return errors.New("it accepts the old certificate")
		}
		return h.greet(port, &fresh)
	})
}

// distribute reloads every agent, until done accepts its HTTPS port.
func (l *Lab) distribute(stage string, t trust, done func(h *Host, port string) error) {
	l.t.Helper()
	l.trust.Store(&t)
	for _, h := range l.Hosts() {
		h.installTLS()
		h.Signal(NomadAgent+"|"+ConsulAgent, syscall.SIGHUP)
	}
	for _, h := range l.Hosts() {
		l.Await(h.Name+" to "+stage, func() error { return errors.Join(done(h, "4646"), done(h, "8501")) })
	}
	l.storeSecrets()
}

// greet reports whether an agent and a client with t's certificates accept each other.
func (h *Host) greet(port string, t *trust) error {
	conn, err := h.Dial(context.Background(), "tcp", "127.0.0.1:"+port)
	if err != nil {
		return err
	}
	defer conn.Close()
	config := t.config()
	config.MaxVersion = tls.VersionTLS12 // in 1.3 a client's handshake ends before its certificate is judged
	return tls.Client(conn, config).Handshake()
}
