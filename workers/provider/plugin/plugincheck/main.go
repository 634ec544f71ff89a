// Plugincheck tries each promise of the provider contract on a plug-in, over NATS, and prints the results as go test does.
//
//	go run github.com/berthworks/berth/workers/provider/plugin/plugincheck [FLAGS] ID PROGRAM [ARGUMENT...]
//
// It needs no berth server: it listens on loopback in the place of one, and starts the program with BERTH_NATS_URL and
// BERTH_TOKEN. It makes real boxes, and removes them.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/workers/remote"
	"github.com/berthworks/berth/workers/provider"
	"github.com/berthworks/berth/workers/provider/providertest"
)

func main() {
	flags := flag.NewFlagSet("plugincheck", flag.ExitOnError)
	only := flags.String("run", "", "try only the promises that match this `PATTERN`, such as lifecycle or exec/time-out")
	finder := flags.String("leftovers", "", "a `PROGRAM` that gets a box's id, and prints whatever exists of that box without asking the plug-in")
	flags.Usage = func() {
		fmt.Fprintln(flags.Output(), "Usage: plugincheck [FLAGS] ID PROGRAM [ARGUMENT...]")
		flags.PrintDefaults()
	}
	if _ = flags.Parse(os.Args[1:]); flags.NArg() < 2 {
		flags.Usage()
		os.Exit(2)
	}
	os.Args = []string{os.Args[0], "-test.v", "-test.run=Contract/" + *only}
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "Contract", F: func(t *testing.T) {
		check(t, flags.Arg(0), flags.Args()[1:], *finder)
	}}}, nil, nil)
}

func check(t *testing.T, id string, command []string, finder string) {
	s := startStandIn(t, id, command)
	tried := false
	subject := providertest.Subject{
		Open: func(t *testing.T) provider.Provider {
			tried = true
			return s.open(t)
		},
		Leftovers: func(t *testing.T, ref provider.Ref) []string { return listed(t, s.current, ref) },
	}
	if finder != "" {
		subject.Leftovers = func(t *testing.T, ref provider.Ref) []string { return found(t, finder, ref) }
	} else {
		t.Log("without -leftovers, the plug-in's word is taken for it that a removed box has left nothing")
	}
	first := s.open(t)
	if _ = first.Close(); remote.Is[provider.Sleeper](first.Provider) {
		subject.Halt = func(t *testing.T, ref provider.Ref) { must(t, s.current.Sleep(t.Context(), ref)) }
	}
	if providertest.Run(t, subject); !tried {
		t.Error("no promise was tried")
	}
}

func listed(t *testing.T, p provider.Provider, ref provider.Ref) (left []string) {
	refs, err := p.List(context.Background())
	must(t, err)
	for _, other := range refs {
		if other == ref {
			left = append(left, "its entry in the list")
		}
	}
	return left
}

func found(t *testing.T, finder string, ref provider.Ref) []string {
	printed, err := exec.Command(finder, ref.Box).Output()
	must(t, err)
	return strings.FieldsFunc(string(printed), func(c rune) bool { return c == '\n' })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
