package port_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/berthworks/berth/events"
	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/port"
	"github.com/berthworks/berth/internal/state"
	"github.com/berthworks/berth/internal/testrig"
	"github.com/berthworks/berth/internal/want"
)

func boot(ports ...int) box.Boot {
	return box.Boot{ID: "a", Node: testrig.Node, Request: protocol.BootRequest{Ports: ports}}
}

func expose(number int, hash string) port.Expose {
	return port.Expose{Request: protocol.ExposeRequest{Box: "a", Port: number, Public: hash == ""}, Hash: hash}
}

func admit(rig *testrig.Rig, hash string) (admission port.Admission, err error) {
	rig.Read(func(v *state.View) { admission, err = port.Admit(v, "a", 1, hash) })
	return admission, err
}

func TestPortsAndTokensAreCheckedAndBounded(t *testing.T) {
	rig, ports := testrig.New(t), make([]int, 65)
	for i := range ports {
		ports[i] = i + 1
	}
	rig.Refused(protocol.CodeRequestTooLarge, boot(ports...))
	rig.Refused(protocol.CodeInvalidRequest, boot(80, 0))
	rig.Must(boot(ports[:64]...))
	rig.Refused(protocol.CodeInvalidRequest, expose(65536, ""))
	rig.Refused(protocol.CodeInvalidRequest, port.Close{Box: "a", Port: -1})
	rig.Refused(protocol.CodeLimitReached, expose(65, ""))
	for i := range 256 {
		rig.Must(expose(1, strconv.Itoa(i)))
	}
	rig.Refused(protocol.CodeLimitReached, expose(1, "one more"))
	rig.Must(expose(10, "of another port"))
	rig.Story()
	for range 2 {
		rig.Must(expose(1, ""))
	}
	for range 2 {
		rig.Must(port.Close{Box: "a", Port: 1})
	}
	want.Equal(t, rig.Story(), "port.exposed port.closed")
	rig.Must(expose(1, "one more"))
	rig.WantEqualReplay()
}

func TestAPortTokenExpiresWithItsIssuersOwn(t *testing.T) {
	rig := testrig.New(t)
	rig.Must(access.Create{Request: protocol.TokenRequest{Name: "ana", Role: events.RoleAdmin, TTLMs: 2000}, Hash: "ana's"})
	rig.Must(boot())
	_, err := rig.DoAs("ana", expose(1, "token"))
	want.NoError(t, err)
	admission, err := admit(rig, "token")
	want.NoError(t, err)
	rig.Pass(2 * time.Second)
	_, err = admit(rig, "token")
	want.Code(t, err, protocol.CodeUnauthenticated)
	rig.Must(expose(1, ""))
	rig.Refused(protocol.CodeUnauthenticated, port.Wake(admission.Pass))
}

func TestAPublicPassDoesNotOutlastAPrivateSpell(t *testing.T) {
	rig := testrig.New(t)
	rig.Must(boot())
	rig.Must(expose(1, ""))
	admission, err := admit(rig, "")
	want.NoError(t, err)
	rig.Must(port.Wake(admission.Pass))
	rig.Must(expose(1, "token"))
	rig.Must(expose(1, ""))
	rig.Refused(protocol.CodeUnauthenticated, port.Wake(admission.Pass))
}
