package winguest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/berthworks/berth/internal/winpath"
	"github.com/berthworks/berth/internal/workers/guest/agent"
	"github.com/berthworks/berth/internal/workers/winbox/firewall"
	"github.com/berthworks/berth/internal/workers/winbox/runfolder"
)

// addressWait is how long the guest waits for DHCP to name a gateway.
const addressWait = 20 * time.Second

// MainIfAsked returns at once, unless this process was started by LogonCommand. Then it never returns.
func MainIfAsked() {
	// Where the program lies is checked too, so that a slip of the hand changes no firewall on the host.
	if len(os.Args) != 2 || os.Args[1] != argument {
		return
	} else if self, _ := os.Executable(); !winpath.Within(self, winpath.Launch) {
		return
	}
	fmt.Fprintln(os.Stderr, "berth:", run())
	os.Exit(1)
}

func run() error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // commands share its console
	folder, err := runfolder.Open(winpath.Data)
	if err != nil {
		return err
	}
	if folder.Status().Phase != "" {
		// As after a restart from inside. The host must not take this for the guest that knew its commands.
		err = errors.New("the box's Windows has logged on a second time")
	}
	var plan Plan
	if err == nil {
		plan, err = setUp(folder)
	}
	if err != nil {
		return errors.Join(err, folder.SetStatus(runfolder.Status{Phase: runfolder.Failed, Error: err.Error()}))
	}
	a := agent.New(plan.Boot, plan.Workspace)
	folder.Serve(context.Background(), func(conn net.Conn) { a.Serve(conn) })
	return nil
}

func setUp(folder *runfolder.Folder) (plan Plan, _ error) {
	if err := folder.SetStatus(runfolder.Status{Phase: runfolder.Booting}); err != nil {
		return plan, err
	}
	text, err := os.ReadFile(winpath.Launch + `\` + PlanFile)
	if err == nil {
		err = json.Unmarshal(text, &plan)
	}
	if err != nil {
		return plan, err
	}
	for _, drive := range plan.Drives {
		if _, err := system("subst", drive.Letter+":", drive.Target); err != nil {
			return plan, err
		}
	}
	if err := folder.SetStatus(runfolder.Status{Phase: runfolder.Provisioning}); err != nil {
		return plan, err
	}
	if plan.Network {
		if err := raiseFirewall(); err != nil {
			return plan, err
		}
	}
	if plan.Dir != "" {
		if err := os.MkdirAll(plan.Dir, 0o755); err != nil {
			return plan, err
		}
	}
	return plan, folder.SetStatus(runfolder.Status{Phase: runfolder.Ready})
}

// system runs one of Windows' own programs.
func system(name string, args ...string) (string, error) {
	folder, err := windows.GetSystemDirectory()
	if err != nil {
		return "", err
	}
	output, err := exec.Command(folder+`\`+name+".exe", args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", name, err, strings.TrimSpace(string(output)))
	}
	return string(output), nil
}

func raiseFirewall() error {
	var exempt []string
	for deadline := time.Now().Add(addressWait); ; time.Sleep(250 * time.Millisecond) {
		routes, err := system("route", "print", "-4")
		if err != nil {
			return err
		}
		if exempt = firewall.Gateways(routes); len(exempt) > 0 || time.Now().After(deadline) {
			break
		}
	}
	resolvers := firewall.Resolvers(dnsServers())
	if len(resolvers) == 0 {
		text, _ := system("ipconfig", "/all") // without which the box is only walled off more
		resolvers = firewall.ResolversIn(text)
	}
	for _, command := range firewall.Commands(append(exempt, resolvers...)) {
		if _, err := system("netsh", command...); err != nil && !firewall.MayFail(command) {
			return fmt.Errorf("the firewall could not be set: %w", err)
		}
	}
	return nil
}

// dnsServers does not depend on the language that Windows speaks.
func dnsServers() (servers []string) {
	adapters := make([]windows.IpAdapterAddresses, 256) // and what they point to
	size := uint32(len(adapters)) * uint32(unsafe.Sizeof(adapters[0]))
	if windows.GetAdaptersAddresses(windows.AF_INET, 0, 0, &adapters[0], &size) != nil {
		return nil
	}
	for adapter := &adapters[0]; adapter != nil; adapter = adapter.Next {
		for server := adapter.FirstDnsServerAddress; server != nil; server = server.Next {
			servers = append(servers, server.Address.IP().String())
		}
	}
	return servers
}
