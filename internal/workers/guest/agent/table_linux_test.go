package agent

import (
	"strconv"
	"testing"

	"github.com/berthworks/berth/internal/workers/guest/wire"
)

func TestResultsThatNobodyCollectsAreBounded(t *testing.T) {
	var table execTable
	for i := range maxExecs {
		e, created, fault := table.claim(strconv.Itoa(i))
		if !created {
			t.Fatalf("exec %d: %+v", i, fault)
		}
		e.endUnstarted(wire.Result{})
	}
	if _, _, fault := table.claim("more"); fault == nil || fault.Kind != wire.FaultTooManyExecs {
		t.Errorf("one too many: %+v", fault)
	}
	if e, created, fault := table.claim("0"); e == nil || created || fault != nil {
		t.Errorf("a repeated start in a full table: created %v, %+v", created, fault)
	}
	table.forget("0")
	if _, created, fault := table.claim("more"); !created {
		t.Errorf("after one was forgotten: %+v", fault)
	}
}

func TestTheLatestForgottenIDsAreRemembered(t *testing.T) {
	var table execTable
	for i := range maxTombstones + 1 {
		e, _, _ := table.claim(strconv.Itoa(i))
		e.endUnstarted(wire.Result{})
		table.forget(strconv.Itoa(i))
	}
	if _, created, _ := table.claim("1"); created || len(table.byID) != maxTombstones {
		t.Errorf("created %v, with %d ids kept", created, len(table.byID))
	}
}
