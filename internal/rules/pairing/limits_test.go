package pairing_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/errand"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func TestPairingsAreLimitedOnBothSides(t *testing.T) {
	s := paired(t, events.ModeSync)
	for n := range 16 {
		s.transfer(fmt.Sprint("t", n), false)
	}
	s.Refused(protocol.CodeLimitReached, pairing.Transfer{For: testrig.Actor, HoldSyncRequest: protocol.HoldSyncRequest{PairingRequest: dev, Transfer: "more"}})

	ignoring := func(patterns, length int) errand.Give {
		start := protocol.StartSyncRequest{Device: "d1", Box: "b1", LocalDir: "/site", Ignore: slices.Repeat([]string{strings.Repeat("a", length)}, patterns)}
		return errand.Give{ID: "ignoring", Answering: "d1", Start: &start, Request: protocol.DeviceCommandRequest{Device: "d1", Command: protocol.CommandSyncInstall, Box: new("b1")}}
	}
	s.Refused(protocol.CodeInvalidRequest, ignoring(65, 1))
	s.Refused(protocol.CodeInvalidRequest, ignoring(1, 257))
	s.Must(ignoring(64, 256))

	s.Enrol("guest", events.RoleAdmin)
	for n := 2; n <= 17; n++ {
		machine := fmt.Sprint("d", n)
		s.enrol("guest", machine)
		if n <= 16 {
			s.install("guest", machine, fmt.Sprint("p", n), events.ModeMirror)
		}
	}
	mirror := protocol.DeviceCommandRequest{Device: "d17", Command: protocol.CommandSyncInstall, Box: new("b1"), Mode: events.ModeMirror}
	_, err := s.DoAs("guest", errand.Give{ID: "p17", Answering: "d17", Request: mirror})
	want.Code(t, err, protocol.CodeLimitReached)
}
