package page

import (
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// JobName returns a job's name, after its namespace unless that is the default one.
func JobName(id model.JobID) string {
	if id.Namespace == "default" {
		return id.Name
	}
	return id.Namespace + "/" + id.Name
}

// Group names a group in a sentence. One that is named after its job is called by the job's name alone.
func Group(g model.Group) string {
	if g.Name == g.Job.Name {
		return "job " + JobName(g.Job)
	}
	return "job " + JobName(g.Job) + ", group " + g.Name
}
