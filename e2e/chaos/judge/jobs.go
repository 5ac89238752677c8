package judge

// The jobs that the run keeps going.
const (
	WatcherJob   = "nomad-vip"
	ServiceJob   = "web"
	SystemJob    = "web-system"
	BackupJob    = "backup"
	StandbyJob   = "ingress"
	GuardedJob   = "writer"
	RunJob       = "steered"
	SecondJob    = "second"
	BystanderJob = "bystander"
)

// Their tasks that are nomad-vip's own.
const (
	gateTask    = "gate"
	guardTask   = "guard"
	watcherTask = "watch"
	runTask     = "t"
	SecondTask  = "t2"
)

// SteeredJobs are the two with `run -steer`, and jobOfTask has them by their tasks.
var (
	SteeredJobs = []string{RunJob, SecondJob}
	jobOfTask   = map[string]string{runTask: RunJob, SecondTask: SecondJob}
)

// wantsVIP says for each following job whether it belongs on the holder.
var wantsVIP = map[string]bool{ServiceJob: true, SystemJob: true, BackupJob: false}

func follows(job string) bool {
	_, found := wantsVIP[job]
	return found
}
