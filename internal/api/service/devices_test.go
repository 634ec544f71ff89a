package service

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/errand"
	"github.com/berthworks/berth/internal/vectors"
	"github.com/berthworks/berth/internal/want"
)

type commandVerdict struct {
	Accepted bool
	Field    string
	Value    map[string]any
}

func judgeDeviceCommand(t *testing.T, input []byte) (got commandVerdict) {
	op := Table()[slices.IndexFunc(Table(), func(op Op) bool { return op.Name == protocol.OpDeviceCommand })]
	var request protocol.DeviceCommandRequest
	err := op.Decode(input, &request)
	if err == nil {
		err = errand.Check(request)
	}
	if refusal, refused := errors.AsType[*protocol.Error](err); refused {
		return commandVerdict{Field: refusal.Field}
	}
	encoded, err := Encode(request)
	want.NoError(t, errors.Join(err, json.Unmarshal(encoded, &got.Value)))
	got.Accepted = true
	return got
}

func TestVectorsDeviceCommands(t *testing.T) {
	vectors.Run(t, "device-commands", func(t *testing.T, input json.RawMessage, wanted commandVerdict) {
		want.Equal(t, judgeDeviceCommand(t, input), wanted)
	})
}

func TestDeviceCommandsBeyondTheVectors(t *testing.T) {
	for fields, field := range map[string]string{
		`"sync-install","localDir":"/a/../b"`: "localDir", `"sync-install","localDir":"/a%b"`: "localDir", `"sync-install","localDir":"/a\u007f"`: "localDir",
		`"sync-install","localDir":"a/b"`: "localDir", `"sync-install","localDir":"~ana"`: "localDir", `"sync-install","localDir":"//nas/a"`: "localDir",
		`"sync-install","localDir":""`: "localDir", `"sync-unpair"`: "sandboxId", `"mirror-ignore","port":1`: "sandboxId", `"mirror-ignore","sandboxId":"a"`: "port",
	} {
		want.Equal(t, judgeDeviceCommand(t, []byte(`{"id":"a","command":`+fields+`}`)).Field, field)
	}
}
