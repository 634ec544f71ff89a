package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berthworks/berth/internal/testenv"
	"github.com/berthworks/berth/internal/want"
)

// walkthrough is how the commands of one page are run: in order, in one shell, with a home of their own.
type walkthrough struct {
	// given makes what the page takes for granted, and after clears up. testdata/manual.bash has what all pages share.
	given, after string
	// fill has pairs of a placeholder and its value.
	fill []string
	// cannot gives the reason why the lines with some words are not run. The empty words are in every line.
	cannot map[string]string
	// needsRoot is for boxes with several users, or with limits.
	needsRoot bool
}

const (
	devBox       = "berth up dev"
	needRegistry = "it pulls an image from a registry"
	needAddress  = "it needs an address or a name that this machine lacks"
	buildsBerth  = "it builds or tests berth itself"
)

var walkthroughs = map[string]walkthrough{
	"README.md": {given: "in_repository", fill: []string{"go run ./cmd/berth", "berth"}, cannot: map[string]string{"make ": buildsBerth}},
	"access.md": {
		given: devBox + "; berth token create reviewer --role member; with_token",
		fill:  []string{"berth token create ci", "berth >ci.token token create ci", "https://berth.example:7420", "$url", "berth_…", "$(cat ci.token)", "make test", "true"},
	},
	"api.md":           {},
	"audit.md":         {given: devBox},
	"backup.md":        {fill: []string{"/srv/copy", "$HOME/copy"}, after: "BERTH_HOME=$HOME/copy berth server stop"},
	"boxes.md":         {needsRoot: true, cannot: map[string]string{"systemd-run": "it needs a user's session of systemd"}},
	"chaos.md":         {cannot: map[string]string{"": buildsBerth}},
	"console.md":       {cannot: map[string]string{"npm ci": buildsBerth, "go test": buildsBerth, "go run": buildsBerth}},
	"conversations.md": {given: devBox + " --tool some-agent"},
	"devices.md": {
		given: devBox + "; mkdir ~/code",
		fill: []string{
			"berth device pair", "berth device pair >url", "'URL'", `"$(cat url)"`, "/home/ann", "$HOME", "-- make", "-- true",
			// The page has revoked its first device by then.
			"berth device run --manage-boxes", `berth rm dev && berth device run --join "$(berth device pair)" --name desk --manage-boxes`,
		},
		after: "berth rm --purge dev",
	},
	"drafts.md":       {given: devBox + "; with_token", fill: []string{"--revision 5", "--revision 1", `"after": 41`, `"after": 1`}},
	"e2b.md":          {},
	"e2b-provider.md": {cannot: map[string]string{"": "it needs an account with E2B"}},
	"environments.md": {cannot: map[string]string{"": needRegistry}},
	"files.md":        {given: devBox + "; berth exec dev -- sh -c 'mkdir src; touch src/a.go'; with_token"},
	"fleet.md":        {cannot: map[string]string{"berth serve": needAddress}},
	"history.md":      {given: devBox + "; berth token create ci --role member", fill: []string{"--at 2d", "--at 1ms"}},
	"images.md":       {cannot: map[string]string{"--image": needRegistry, "image rm": needRegistry}},
	"install.md":      {cannot: map[string]string{"make ": buildsBerth}},
	"manifest.md":     {needsRoot: true, given: `cp "$REPOSITORY/fixtures/examples/build/SANDBOX.md" .; echo test: >Makefile`},
	"mcp.md":          {given: "berth up other", fill: []string{"BOX", "other", " [ID]", ""}},
	"network.md":      {given: `cp "$REPOSITORY/fixtures/examples/build/SANDBOX.md" .`, cannot: map[string]string{"--egress-": needAddress}},
	"nodes.md":        {cannot: map[string]string{"--node-label": "it needs a second machine", "w1": "it needs a second machine"}},
	"plugins.md":      {cannot: map[string]string{"bubblewrap-plugin": "it compiles a plug-in", "--provider bubblewrap": "it needs that plug-in"}},
	"ports.md":        {given: devBox, cannot: map[string]string{"--tls-cert": "it needs a certificate for the domain"}},
	"providers.md":    {given: "echo 'console.log(1)' >main.js"},
	"secrets.md":      {fill: []string{"api.example.com\n", "api.example.com <key.txt\n", "some-agent", "true"}},
	"server.md":       {cannot: map[string]string{"berth.example.org": needAddress}},
	"simulation.md":   {cannot: map[string]string{"": buildsBerth}},
	"sync.md":         {},
	"terminals.md":    {},
	"work.md":         {given: "in_repository"},
	"workflows.md": {
		given: `printf -- '- {id: approve, wait: {signal: approve}}\n- {id: flaky, box: ci, run: test $BERTH_ATTEMPT = 2}\n' >>ci.yaml`,
		fill: []string{
			"ref=main", "ref=main --detach >id", "RUN", "$(cat id)", "berth workflow logs", "command berth workflow wait $(cat id) || berth workflow logs",
		},
	},
}

func TestTheCommandsOfTheManualRun(t *testing.T) {
	for _, tool := range []string{"bash", "curl", "git", "ip", "jq", "make", "node"} {
		if _, err := exec.LookPath(tool); err != nil {
			testenv.Missing(t, tool, "install it with the system's package manager")
		}
	}
	// With only a loopback of its own, no example can dial out, and each may take the port that it names.
	if !inOwnNamespaces(t, syscall.CLONE_NEWNET) {
		return
	}
	want.NoError(t, exec.Command("ip", "link", "set", "lo", "up").Run())
	pages := manual(t)
	for name := range walkthroughs {
		if pages[name] == nil {
			t.Errorf("%s has no commands: take it out of walkthroughs", name)
		}
	}
	for name, statements := range pages {
		t.Run(name, func(t *testing.T) {
			r, listed := walkthroughs[name]
			if !listed {
				t.Fatal("add this page to walkthroughs, with what its commands need or why they cannot run")
			}
			if r.needsRoot && os.Geteuid() != 0 {
				t.Skip("run the tests as root")
			}
			if script := r.script(t, name, statements); script != "" {
				t.Parallel()
				runInShell(t, r.given+"\nran $? given\n"+script+r.after+"\nran $? after")
			}
		})
	}
}

func (r walkthrough) script(t *testing.T, name string, statements []statement) (script string) {
	excused := map[string]bool{}
	for _, s := range statements {
		runs := true
		for words := range r.cannot {
			if strings.Contains(s.text, words) {
				runs, excused[words] = false, true
			}
		}
		if runs {
			script += strings.NewReplacer(r.fill...).Replace(s.text+"\n") + fmt.Sprintf("ran $? %s:%d\n", name, s.line)
		}
	}
	for words := range r.cannot {
		if !excused[words] {
			t.Errorf("no line has %q any more: take it out of walkthroughs", words)
		}
	}
	return script
}

func runInShell(t *testing.T, script string) {
	dir := t.TempDir()
	u, project := userIn(t, dir), filepath.Join(dir, "project")
	want.NoError(t, os.Mkdir(project, 0o755))
	shell := exec.CommandContext(u.ctx, "bash", "-c", `. "$REPOSITORY/cmd/berth/testdata/manual.bash"`+"\n"+script)
	shell.Dir, shell.Env = project, []string{
		"HOME=" + dir, "BERTH_HOME=" + u.home, "PATH=" + filepath.Dir(program) + ":" + os.Getenv("PATH"), "REPOSITORY=" + testenv.InRepository(t, "."),
		"DOCKER_HOST=unix://" + filepath.Join(dir, "no-docker"),
	}
	// A pipe would stay open for as long as a server that the page has started.
	output, err := os.Create(filepath.Join(dir, "output"))
	want.NoError(t, err)
	defer output.Close()
	shell.Stdout, shell.Stderr = output, output
	if err := shell.Run(); err != nil {
		printed, _ := os.ReadFile(output.Name())
		t.Fatalf("%v:\n%s", err, printed[max(0, len(printed)-1500):])
	}
}
