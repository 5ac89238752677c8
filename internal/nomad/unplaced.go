package nomad

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

// Unplaced reports whether a group that is meant to run lacks an allocation, and gives
// the scheduler's reason if it has recorded one.
func (c *Client) Unplaced(ctx context.Context, g model.Group) (unplaced bool, cause string, err error) {
	stub := jobStub{Namespace: g.Job.Namespace, ID: g.Job.Name}
	now, _, err := get[wireJob](ctx, c, ruleReadJob, stub.path(""), remote.Block{})
	if notFound(err) {
		return false, "", nil
	}
	i := slices.IndexFunc(now.TaskGroups, func(w wireGroup) bool { return w.Name == g.Name })
	if err != nil || now.Stop || i < 0 {
		return false, "", err
	}
	list, _, err := c.allocations(ctx, ruleReadJob, stub.path("/allocations"), remote.Block{}, anyAllocation)
	if err != nil || !lacksAllocation(now.group(now.TaskGroups[i]), list) {
		return false, "", err
	}
	return true, placementFailure(c.evaluations(ctx, stub), g.Name, list), nil
}

// lacksAllocation reports whether a group has no live allocation among its job's, or is
// a follower that has fewer than its count after one was stopped.
func lacksAllocation(g model.Group, allocations []model.Allocation) bool {
	live, stopped := 0, false
	for _, a := range allocations {
		switch {
		case a.Group.Name != g.Name:
		case a.Live:
			live++
		case a.Migrating:
			stopped = true
		}
	}
	return live < g.Count && (live == 0 || stopped && g.Follows() && g.Type == api.JobTypeService)
}

type wireEvaluation struct {
	ModifyIndex    uint64
	FailedTGAllocs map[string]struct {
		ConstraintFiltered, DimensionExhausted map[string]int
		QuotaExhausted                         []string
	}
}

// evaluations returns none if they cannot be read: they only explain what is reported anyway.
func (c *Client) evaluations(ctx context.Context, job jobStub) []wireEvaluation {
	list, _, _ := get[[]wireEvaluation](ctx, c, ruleReadJob, job.path("/evaluations"), remote.Block{})
	return list
}

// placementFailure words why the scheduler last failed to place a group. It returns "" if there
// has been no failure since the group's newest allocation was placed.
func placementFailure(evaluations []wireEvaluation, group string, allocations []model.Allocation) string {
	var newest uint64
	for _, a := range allocations {
		if a.Group.Name == group {
			newest = max(newest, a.Created)
		}
	}
	var causes []string
	for _, e := range evaluations {
		failure, failed := e.FailedTGAllocs[group]
		if !failed || e.ModifyIndex < newest {
			continue
		}
		newest, causes = e.ModifyIndex, nil
		for _, quota := range failure.QuotaExhausted {
			causes = append(causes, "quota: "+quota)
		}
		for _, resource := range slices.Sorted(maps.Keys(failure.DimensionExhausted)) {
			causes = append(causes, "exhausted: "+resource)
		}
		for _, check := range slices.Sorted(maps.Keys(failure.ConstraintFiltered)) {
			causes = append(causes, "filtered: "+check)
		}
	}
	return strings.Join(causes, "; ")
}
