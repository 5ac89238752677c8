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
	BystanderJob = "bystander"
)

// Their tasks that are nomad-vip's own.
const (
	gateTask    = "gate"
	guardTask   = "guard"
	watcherTask = "watch"
	runTask     = "t"
)

// wantsVIP says for each following job whether it belongs on the holder.
var wantsVIP = map[string]bool{ServiceJob: true, SystemJob: true, BackupJob: false}

func follows(job string) bool {
	_, found := wantsVIP[job]
	return found
}
