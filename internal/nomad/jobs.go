package nomad

import (
	"cmp"
	"context"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// Halted returns the jobs whose latest deployment is failed or paused.
func (c *Client) Halted(ctx context.Context, block remote.Block) (map[model.JobID]model.Revision, uint64, error) {
	type deployment struct {
		Namespace, JobID, Status                string
		CreateIndex, JobCreateIndex, JobVersion uint64
	}
	list, index, err := get[[]deployment](ctx, c, ruleReadJob, "/v1/deployments?namespace=*", block)
	slices.SortFunc(list, func(a, b deployment) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	halted := map[model.JobID]model.Revision{}
	for _, d := range list {
		job := model.JobID{Namespace: d.Namespace, Name: d.JobID}
		delete(halted, job)
		if d.Status == api.DeploymentStatusFailed || d.Status == api.DeploymentStatusPaused {
			halted[job] = model.Revision{Created: d.JobCreateIndex, Version: d.JobVersion}
		}
	}
	return halted, index, err
}

// CheckReadJob fails if the token cannot read jobs in every namespace. Nomad's lists
// silently leave out what it cannot read, so this asks for a job in a namespace
// that only a "*" rule covers.
func (c *Client) CheckReadJob(ctx context.Context) error {
	_, _, err := get[struct{}](ctx, c, ruleReadJob, "/v1/job/probe?namespace=nomad-vip-permission-probe", remote.Block{})
	if notFound(err) {
		return nil
	}
	return err
}
