package berth_test

import (
	"slices"

	"github.com/berthworks/berth/events/protocol"
)

func init() {
	rows := []struct{ op, request, allowed string }{
		{protocol.OpEgressAllow, `{"box":"dev","hosts":["a.test"]}`, "AO"},
		{protocol.OpEgressBacktest, `{"box":"dev"}`, "AOGU"},
		{protocol.OpEgressBacktest, `{}`, "AOGSU"},
		{protocol.OpEgressDeny, `{"box":"dev","hosts":["a.test"]}`, "AO"},
		{protocol.OpEgressList, `{"box":"dev"}`, "AOGU"},
		{protocol.OpEgressLog, `{"box":"dev"}`, "AOGU"},
		{protocol.OpEgressRemove, `{"box":"dev","hosts":["a.test"]}`, "AO"},
		{protocol.OpEgressSets, `{}`, "AOGSU"},
	}
	rights = slices.Concat(rows, rights)
	for _, row := range rows {
		sampleRequests[row.op] = row.request
	}
}
