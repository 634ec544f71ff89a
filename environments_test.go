package berth_test

import (
	"bytes"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/envfile"
	"github.com/berthworks/berth/internal/testimage"
	"github.com/berthworks/berth/internal/want"
)

const smallBlock = "ENV A=b\n"

var environmentRights = []right{
	{"env.propose", `{"box":"dev-image","name":"a","text":"ENV A=b"}`, "AOG"},
	{"env.approve", `{"box":"dev-image","name":"a","hash":"` + envfile.Hash(smallBlock) + `"}`, "AO"},
	{"env.status", `{"box":"dev-image"}`, "AOGU"},
	{"env.compose", `{"box":"dev-image"}`, "AOGU"},
	{"env.prepare", `{"box":"dev-image"}`, "AO"},
	{"env.rebuild", `{"box":"dev-image"}`, "AO"},
	{"env.rollback", `{"box":"dev-image"}`, "AO"},
	{"env.pin", `{"box":"dev-image","pinned":true}`, "AO"},
	{"env.remove", `{"box":"dev-image","name":"a"}`, "AO"},
}

// bootForEnvironments boots the box of environmentRights. Its image is empty, as a block that only sets a variable runs nothing.
func (n *node) bootForEnvironments() {
	n.t.Helper()
	image, err := n.Upload(n.ctx, "", bytes.NewReader(testimage.Image{}.With(testimage.File("empty", "")).Layout()))
	want.NoError(n.t, err)
	n.boot(protocol.BootRequest{Name: "dev-image", ImageUpload: image.ID})
}
