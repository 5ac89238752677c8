package nomadapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/decide"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// wireVariables is what Nomad makes a task's variables from, apart from its node.
type wireVariables struct {
	Job struct {
		ID, Name, Namespace, Region string
		Meta                        map[string]string
		TaskGroups                  []struct {
			Name  string
			Meta  map[string]string
			Tasks []struct {
				Name      string
				Meta, Env map[string]string
			}
		}
	}
}

// expand replaces the variables that the job alone settles, and leaves the others in the text.
func (w wireVariables) expand(text, group, task string) string {
	job := w.Job
	values := map[string]string{
		"NOMAD_JOB_ID": job.ID, "NOMAD_JOB_NAME": job.Name, "NOMAD_NAMESPACE": job.Namespace,
		"NOMAD_GROUP_NAME": group, "NOMAD_TASK_NAME": task, "NOMAD_REGION": job.Region, "node.region": job.Region,
	}
	metas := []map[string]string{job.Meta}
	var env map[string]string
	for _, g := range job.TaskGroups {
		for _, t := range g.Tasks {
			if g.Name == group && t.Name == task {
				metas, env = append(metas, g.Meta, t.Meta), t.Env
			}
		}
	}
	for _, meta := range metas {
		for key, value := range meta {
			for _, spelt := range []string{key, strings.ReplaceAll(key, "-", "_")} {
				values["NOMAD_META_"+spelt], values["NOMAD_META_"+strings.ToUpper(spelt)] = value, value
			}
		}
	}
	return Interpolate(Interpolate(text, env), values)
}

// Interpolate replaces each ${NAME} that has a value, and leaves the others in the text.
func Interpolate(text string, values map[string]string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return os.Expand(text, func(name string) string {
		if value, known := values[name]; known {
			return value
		}
		return "${" + name + "}"
	})
}

// CopiesOn returns the allocations on these nodes that follow a VIP, stand by
// for one or have a `run`. In a `run`'s VIP, the job's own variables are expanded.
func (c *Client) CopiesOn(ctx context.Context, nodeIDs []string) ([]decide.Allocation, error) {
	lists, err := each(ctx, nodeIDs, func(ctx context.Context, id string) ([]decide.Allocation, error) {
		list, _, err := get[[]json.RawMessage](ctx, c, ruleNodeRead, "/v1/node/"+url.PathEscape(id)+"/allocations", remote.Block{})
		var copies []decide.Allocation
		for _, data := range list {
			var w wireAllocation
			var variables wireVariables
			if err := errors.Join(json.Unmarshal(data, &w), json.Unmarshal(data, &variables)); err != nil {
				return nil, err
			}
			a, concerned := w.allocation()
			for _, t := range a.Group.Tasks {
				if t.Run != nil {
					t.Run.VIP = variables.expand(t.Run.VIP, a.Group.Name, t.Name)
				}
			}
			if concerned {
				copies = append(copies, a)
			}
		}
		return copies, err
	})
	return slices.Concat(lists...), err
}
