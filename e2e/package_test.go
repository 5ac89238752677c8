//go:build e2e

package e2e

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const (
	// packageClone is made by scripts/origins.sh, and has the packages in its dist.
	packageClone = lab.Repo + "/bin/origins/clone"
	packageShare = "/usr/local/share/nomad-vip"
	packagePaths = lab.Binary + " " + lab.PluginDir + " /usr/local/share /usr/local/lib"
	// packageTrackFile is in the directory that an installation makes.
	packageTrackFile = "/run/nomad-vip/track/packaged"
	// clientWithoutPlugin is a client before nomad-vip was installed.
	clientWithoutPlugin = "client { enabled = true }"
)

// downloadPackages puts the clone in the host's /tmp, hides the checkout, and
// gives the host its own copy of all else that an installation writes to.
func downloadPackages(h *lab.Host) {
	h.Sh(`set -e
		mkdir /tmp/clone /var/lib/dpkg
		tar -C ` + packageClone + ` --exclude=.git --exclude=.tools --exclude='./bin/linux_*' --format=posix -c . | tar -C /tmp/clone -x --no-same-owner
		for dir in ` + lab.Repo + ` /usr/local/share /usr/local/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs $dir; done
		cd /tmp/clone/dist && sha256sum -c SHA256SUMS`)
}

func restartForPlugins(l *lab.Lab, hosts ...*lab.Host) {
	for _, h := range hosts {
		h.End(lab.NomadAgent, syscall.SIGTERM)
		h.StartNomad()
		l.Await("the agent on "+h.Name, func() error {
			status, _, err := h.Get("http://127.0.0.1:4646/v1/agent/health")
			return errors.Join(err, lab.Equal(status, http.StatusOK))
		})
	}
}

func installedVersion(h *lab.Host) string {
	return strings.TrimSpace(strings.TrimPrefix(h.Sh("nomad-vip version"), "nomad-vip "))
}

func TestPackagesEachRunTheMainJobAndLeaveNothing(t *testing.T) {
	l := start(t, lab.Config{Clients: 3, Client: clientWithoutPlugin, NoWatcher: true})
	uninstall := operationsSteps(l, "Removing the zip or a build")
	origins := []struct{ dir, install, remove string }{
		{"/tmp/clone/dist", "From the deb", operationsSteps(l, "Removing a package")},
		{"/tmp/clone/dist", "From the zip", uninstall},
		{"/tmp/clone", "From source", uninstall},
	}
	const listFiles = "find " + packagePaths + " ! -type d -printf '%p %y %m %u %l\\n' | sort"
	for i, h := range l.Clients {
		downloadPackages(h)
		h.Sh("rm " + lab.Binary + " && rmdir " + lab.PluginDir + " && rm -rf /run/nomad-vip/track")
		h.Sh("cd " + origins[i].dir + "\n" + operationsSteps(l, origins[i].install))
		l.Must(lab.Equal(h.Sh(listFiles), l.N1.Sh(listFiles)))
		h.Sh("echo -1 >" + packageTrackFile)
		h.Sh("cp " + packageShare + "/examples/nomad/client.hcl " + lab.ClientConf)
	}
	version := installedVersion(l.N1)
	l.Must(lab.Contains(version, "0.0.0-dev+1.g"))
	l.Must(lab.Contains(l.N1.Sh("ls /tmp/clone/dist"), "nomad-vip_"+version+"_linux_"))
	l.Must(lab.Contains(l.N1.Sh("dpkg -s nomad-vip"), "Version: "+strings.Replace(version, "-", "~", 1)))

	restartForPlugins(l, l.Clients...)
	l.N2.Sh("cd " + packageShare + "\n" + operationsSteps(l, "Loading the plugin") + "nomad job run -detach examples/jobs/follow.nomad.hcl")
	for _, h := range l.Clients {
		h.AwaitAttribute("driver.vip.version", version)
		l.MoveVIP(h)
		l.AwaitKey("web", h)
		l.AwaitServing(webPort, h)
		l.AwaitRunning("web", h)
	}
	l.MustCount("web", 3)

	l.N1.Sh("nomad job stop -detach -purge web\n" + operationsSteps(l, "Removal"))
	for _, h := range l.Clients {
		l.Await("the watcher to end on "+h.Name, func() error { return lab.Equal(len(h.PIDs(lab.Watcher)), 0) })
		h.Write(lab.ClientConf, clientWithoutPlugin)
	}
	restartForPlugins(l, l.Clients...)
	for i, h := range l.Clients {
		h.Sh(origins[i].remove)
		l.Must(lab.Equal(h.Sh("cat "+packageTrackFile), "0\n"))
		l.Must(lab.Equal(h.Try(listFiles).Stdout, ""))
	}
	// An agent starts without the files, but not with a link to them that was made by hand.
	l.N1.End(lab.NomadAgent, syscall.SIGTERM)
	refused := l.N1.Try("mkdir -p " + lab.PluginDir + " && ln -s " + lab.Binary + " " + lab.PluginDir + " && nomad agent -config " + lab.NomadDir)
	l.Must(errors.Join(lab.Equal(refused.Code, 1), lab.Contains(refused.Stdout+refused.Stderr, "plugins/nomad-vip", "no such file")))
	restartForPlugins(l, l.Clients[2])
	l.Clients[2].AwaitAttribute("vip.held", "")
	l.AwaitKey("web", nil)
	l.AwaitHolder(l.Clients[2])
}

// An older Nomad loads such a plugin, with an empty config. Here it also finds
// no keepalived.conf.
func TestCoreLinksWithoutABlockHarmNothing(t *testing.T) {
	l := start(t, lab.Config{Clients: 1, Client: clientWithoutPlugin, NoKeepalived: true, NoConsul: true, NoWatcher: true})
	for _, h := range l.Hosts() {
		h.Sh("cd " + lab.Repo + " && rm -f " + lab.KeepalivedConf + " && PREFIX=/opt/other packaging/install.sh bin/nomad-vip")
	}
	restartForPlugins(l, slices.Concat(l.Servers, l.Clients)...)
	l.Submit(l.Idler("bystander", "", "", ""))
	l.AwaitRunning("bystander", l.N1)
	l.Must(lab.Equal(l.N1.AwaitStatus(nomad.NodeStatusReady).Attributes["vip.held"] != "true", true))
}
