package providertest

import (
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

func hasImages(s Subject) bool { return s.Image != nil }

var imagePromises = []promise{
	{name: "a box has its image's files and variables, and holds the image", try: bootsFromImage, applies: hasImages},
	{name: "a commit keeps the system, and a swap the work", try: commitsAndSwaps, applies: hasImages},
}

// pull returns an image that is deleted when the test ends, after the boxes that come later.
func (t *trial) pull(version string) (pinned string) {
	t.Helper()
	pinned, err := t.imager().Pull(t.ctx, t.subject.Image(t.T, version), nil)
	t.must(err)
	t.Cleanup(func() { t.must(t.imager().DeleteImage(t.ctx, pinned)) })
	return pinned
}

func (t *trial) imager() provider.Imager {
	imager, ok := offers[provider.Imager](t)
	if !ok {
		t.Fatal("the subject has images, and its provider is no Imager")
	}
	return imager
}

func bootsFromImage(t *trial) {
	pinned := t.pull("one")
	t.restart()
	if again, err := t.imager().Pull(t.ctx, provider.ImageSource{Name: pinned}, nil); err != nil || again != pinned {
		t.Errorf("pull of the pinned name %s: got %s, %v", pinned, again, err)
	}
	b := t.bootSpec(provider.Spec{Ref: t.newRef(), Image: pinned})
	b.wantOutput("cat /etc/version; echo \" $VERSION\"; pwd", "one one\n/workspace\n")
	t.wantCode("delete an image in use", t.imager().DeleteImage(t.ctx, pinned), protocol.CodeImageInUse)
}

func commitsAndSwaps(t *trial) {
	sleeper, sleeps := offers[provider.Sleeper](t)
	if !sleeps {
		t.Skip("the provider is no Sleeper")
	}
	var committed string
	t.Cleanup(func() {
		if committed != "" {
			t.must(t.imager().DeleteImage(t.ctx, committed))
		}
	})
	first, second := t.pull("one"), t.pull("two")
	spec := provider.Spec{Ref: t.newRef(), Image: first}
	t.bootSpec(spec).sh("echo work > work; echo home > /root/note; echo tool > /bin/tool; rm /bin/yes")
	t.must(sleeper.Sleep(t.ctx, spec.Ref))
	committed, err := t.imager().Commit(t.ctx, spec.Ref, spec.Box)
	t.must(err)
	if again, err := t.imager().Commit(t.ctx, spec.Ref, spec.Box); err != nil || again != committed {
		t.Errorf("repeated commit: got %s, %v, want %s", again, err, committed)
	}
	const look = "echo $VERSION $(cat /etc/version) $(cat work /root/note /bin/tool 2>/dev/null) $(ls /bin/yes 2>/dev/null)"
	t.bootSpec(provider.Spec{Ref: t.newRef(), Image: committed}).wantOutput(look, "one one tool\n")

	spec.Image = "sha256:" + strings.Repeat("0", 64)
	if _, err := t.provider.Boot(t.ctx, spec); err == nil {
		t.Fatal("a box booted from an image that does not exist")
	}
	spec.Image = first
	t.bootSpec(spec).wantOutput(look, "one one work home tool\n")
	t.must(sleeper.Sleep(t.ctx, spec.Ref))
	spec.Image = second
	t.bootSpec(spec).wantOutput(look, "two two work home /bin/yes\n")
}
