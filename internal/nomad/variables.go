package nomad

import (
	"os"
	"strings"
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
	return interpolate(interpolate(text, env), values)
}

// Expand replaces the variables that the node defines, and leaves the others in the text.
func (n Node) Expand(text string) string {
	if n.ID == "" || !strings.Contains(text, "${") {
		return text
	}
	values := map[string]string{
		"node.unique.id": n.ID, "node.unique.name": n.Name, "node.datacenter": n.Datacenter, "NOMAD_DC": n.Datacenter,
		"node.class": n.Class, "node.pool": n.Pool,
	}
	for scope, table := range map[string]map[string]string{"attr.": n.Attributes, "meta.": n.Meta} {
		for key, value := range table {
			values[scope+key] = value
		}
	}
	return interpolate(text, values)
}

// interpolate replaces each ${NAME} that has a value, and leaves the others in the text.
func interpolate(text string, values map[string]string) string {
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
