//go:build amd64 || arm64

package confine

import (
	"os"
)

// SettleIn does what is left of Build in a container that has only a loopback interface. Whatever an earlier run has put
// in its way must not keep the box from waking, so it cannot fail.
func SettleIn(hostname string, user bool) *Network {
	_ = nameHost(hostname) // the container has the name already
	_ = os.Remove("/etc/resolv.conf")
	_ = os.WriteFile("/etc/resolv.conf", []byte("nameserver "+OwnAddress+"\n"), 0o644)
	if user {
		_ = addUser(&Plan{Waking: true})
	}
	return openNetwork()
}

// HostedCommands is ConfineCommands in a container. The limit of the resource marker marks each command's tree.
func HostedCommands(marker int, writesToHost bool) error {
	if err := limitCapabilities(); err != nil {
		return Fail(StepNamespaces, "drop capabilities", err)
	}
	err := install(boxFilter(), 0)
	if err == nil {
		err = install(commandFilter(uint32(marker), false, writesToHost), 0)
	}
	return Fail(StepSeccomp, "install the commands' system call filter", err)
}
