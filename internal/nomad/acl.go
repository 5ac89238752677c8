package nomad

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

type wireToken struct{ AccessorID, Type string }

// badSignature is Nomad's answer to a token that is no UUID, and so is taken for a signed one.
var badSignature = regexp.MustCompile(`failed to (parse signed|verify) token`)

// NoToken is a refusal for want of any token. It holds the rule that the call needs.
type NoToken string

func (rule NoToken) Error() string {
	return "there is no NOMAD_TOKEN: set it to a token with " + string(rule)
}

// BlameToken returns err, unless the token as a whole is to blame for that.
// Nomad mostly words this as it does a missing rule.
func (c *Client) BlameToken(ctx context.Context, err error) error {
	unknown := &remote.Denied{System: "Nomad"}
	var denied *remote.Denied
	switch {
	case err != nil && badSignature.MatchString(err.Error()):
		return unknown
	case !errors.As(err, &denied):
		return err
	case os.Getenv("NOMAD_TOKEN") == "":
		return NoToken(cmp.Or(denied.Rule, ruleNodeRead))
	}
	// Any token may read itself. How that fails differs from release to release.
	token, _, selfErr := get[wireToken](ctx, c, "", "/v1/acl/token/self", remote.Block{})
	if errors.As(selfErr, &api.UnexpectedResponseError{}) || errors.As(selfErr, &denied) || token.AccessorID == "anonymous" {
		return unknown
	}
	return err
}

// Grants is what some ACL policies allow together.
type Grants struct {
	ReadNodes bool
	// Namespaces has the capabilities by the name or glob in the rule.
	Namespaces map[string][]string
}

// JobGrants returns what the policies bound to a job allow its tasks, or nil if
// ACLs are off. Only a management token can list those policies.
func (c *Client) JobGrants(ctx context.Context, job model.JobID) (*Grants, error) {
	type policy struct {
		Name      string
		JobACL    api.JobACL
		RulesJSON struct {
			Node       struct{ Policy string }
			Namespaces []struct {
				Name         string
				Capabilities []string
			}
		}
	}
	list, _, err := get[[]policy](ctx, c, "", "/v1/acl/policies", remote.Block{})
	if err != nil && !remote.IsDenied(err) {
		if strings.Contains(err.Error(), "ACL support disabled") {
			return nil, nil
		}
		return nil, err
	}
	// Any other token is given its own policies, with no word of the rest.
	if token, _, _ := get[wireToken](ctx, c, "", "/v1/acl/token/self", remote.Block{}); err != nil || token.Type != "management" {
		return nil, errors.New("that takes a management token")
	}
	policies, err := each(ctx, list, func(ctx context.Context, listed policy) (policy, error) {
		p, _, err := get[policy](ctx, c, "", "/v1/acl/policy/"+url.PathEscape(listed.Name), remote.Block{})
		return p, err
	})
	if err != nil {
		return nil, err
	}
	grants := &Grants{Namespaces: map[string][]string{}}
	var nodeRules []string
	for _, p := range policies {
		if p.JobACL.Namespace != job.Namespace || p.JobACL.JobID != job.Name && p.JobACL.JobID != "" {
			continue
		}
		nodeRules = append(nodeRules, p.RulesJSON.Node.Policy)
		for _, rule := range p.RulesJSON.Namespaces {
			grants.Namespaces[rule.Name] = append(grants.Namespaces[rule.Name], rule.Capabilities...)
		}
	}
	grants.ReadNodes = !slices.Contains(nodeRules, "deny") && (slices.Contains(nodeRules, "read") || slices.Contains(nodeRules, "write"))
	return grants, nil
}

// Lacks returns the rules that a watcher needs for jobs in these namespaces, and has not got.
func (g Grants) Lacks(namespaces []string) []string {
	var rules []string
	if !g.ReadNodes {
		rules = append(rules, ruleNodeRead)
	}
	for _, namespace := range namespaces {
		has := g.capabilities(namespace)
		if slices.Contains(has, "deny") || !slices.Contains(has, "read-job") || !slices.Contains(has, "alloc-lifecycle") {
			rules = append(rules, ruleLifecycle(namespace))
		}
	}
	return rules
}

// capabilities picks one rule, as Nomad does: the exact one, or else the glob
// that spells out most of the name.
func (g Grants) capabilities(namespace string) []string {
	if exact, ok := g.Namespaces[namespace]; ok {
		return exact
	}
	var closest []string
	most := -1
	for _, glob := range slices.Sorted(maps.Keys(g.Namespaces)) {
		spelt := len(strings.ReplaceAll(glob, "*", ""))
		if matched, _ := path.Match(glob, namespace); matched && spelt > most {
			closest, most = g.Namespaces[glob], spelt
		}
	}
	return closest
}
