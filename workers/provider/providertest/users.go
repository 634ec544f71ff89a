package providertest

import (
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

func init() {
	optionalPromises = append(optionalPromises, promise{name: "a box for a user runs commands as them and keeps their home", try: usersBox})
}

func (b *box) wantOutputAs(user, text, want string) {
	b.t.Helper()
	cmd := b.script(text)
	cmd.User = user
	if result := b.run(cmd); string(result.Stdout.Head) != want || result.ExitCode != 0 {
		b.t.Errorf("%s as %s: printed %q and %q, want %q", text, user, result.Stdout.Head, result.Stderr.Head, want)
	}
}

// bootForUser skips the test where a box can have only root.
func (t *trial) bootForUser(spec provider.Spec) *box {
	if !t.provider.Abilities().Users {
		t.Skip("the provider does not offer this")
	}
	if _, err := t.provider.Boot(t.ctx, spec); protocol.CodeOf(err) == protocol.CodeCannotEnforce {
		t.wantCode("boot", err, protocol.CodeCannotEnforce)
		t.wantGone(spec.Ref)
		t.Skip("this machine has no ids for a second user")
	}
	return t.bootSpec(spec)
}

func usersBox(t *trial) {
	keeper := as[provider.Keeper](t)
	spec := provider.Spec{Ref: t.newRef(), User: protocol.OrdinaryUser, Dir: "/srv/made", Seed: t.seedOf("in/seeded")}
	b := t.bootForUser(spec)
	b.wantOutputAs("user", `echo "$(id -u):$(id -g) $(id -un):$(id -gn) $HOME $USER $LOGNAME" >/dev/stdout`, "1000:1000 user:user /home/user user user\n")
	b.wantOutputAs("user", "echo kept >~/file && touch in/seeded in/new /srv/made/new && ! touch /etc/new /root/new", "")
	b.wantOutputAs("root", `echo 'ana:x:1200:1200::/tmp:/bin/sh' >>/etc/passwd; echo 'crew:x:77:bo,ana' >>/etc/group; echo $HOME`, "/root\n")
	b.wantOutputAs("ana", "id -G; echo $HOME", "1200 77\n/tmp\n")
	stranger := b.command("true")
	stranger.User = "stranger"
	t.wantCode("run as a stranger", b.run(stranger).NotStarted, protocol.CodeUserNotFound)

	const look = "cat ~/file; stat -c %U ~ ~/file; grep -c ^user: /etc/passwd"
	t.sleepAndWake(spec).wantOutputAs("user", look, "kept\nuser\nuser\n1\n")
	if t.provider.Abilities().Snapshots {
		name := t.newName()
		t.must(keeper.Snapshot(t.ctx, spec.Ref, name))
		t.bootSpec(provider.Spec{Ref: t.newRef(), User: protocol.OrdinaryUser, Seed: provider.Seed{Saved: name}}).wantOutputAs("user", look, "kept\nuser\nuser\n1\n")
	}
}
