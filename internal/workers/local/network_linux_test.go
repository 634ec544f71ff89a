//go:build amd64 || arm64

package local

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"

	"github.com/berthworks/berth/internal/want"
	"github.com/berthworks/berth/workers/provider"
)

func init() { roles["serve-and-dial"] = serveAndDial }

// serveAndDial listens on port 80 of every address, and prints who answers at each of those given.
func serveAndDial(addresses []string) error {
	own, err := net.Listen("tcp", ":80")
	if err != nil {
		return err
	}
	go answerAll(own, func(net.Conn) string { return "own" })
	for _, address := range addresses {
		answer := []byte("refused")
		if conn, err := net.Dial("tcp", address); err == nil {
			answer, _ = io.ReadAll(conn)
		}
		fmt.Printf("%s ", answer)
	}
	return nil
}

func answerAll(listener net.Listener, answer func(net.Conn) string) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		_, _ = io.WriteString(conn, answer(conn))
		_ = conn.Close()
	}
}

func TestNamesComeOutAndTheBoxsOwnServersStayIn(t *testing.T) {
	b := boot(t, open(t), provider.Spec{})
	for range 2 { // as for a second server
		n, err := b.p.OpenNetwork(patient(t), b.ref)
		must(t, err)
		listener, err := n.Listen(patient(t))
		must(t, err)
		go answerAll(listener, func(conn net.Conn) string { return conn.LocalAddr().String() })
		named := provider.NameRange().Addr().Next().String() + ":80"
		want.Equal(t, b.play("serve-and-dial", named, "127.0.0.1:80", "198.18.0.1:80", "192.0.2.1:81"), named+" own own refused ")
		must(t, n.AwaitStrays())
		want.Equal(t, n.Strays(), []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:81")})
		must(t, listener.Close())
		must(t, n.Close())
	}
}

func TestNamesLastForOneRunAndATornOneIsLeftOut(t *testing.T) {
	b := boot(t, open(t), provider.Spec{})
	n := &network{box: b.folder}
	must(t, os.WriteFile(b.folder.path(namesFile), []byte("\na.test;\ntorn.te"), 0o600))
	must(t, n.AddName("b.test"))
	names, err := n.Names()
	must(t, err)
	want.Equal(t, names, []string{"a.test", "b.test"})
	must(t, b.p.Sleep(patient(t), b.ref))
	_, err = b.p.Boot(patient(t), provider.Spec{Ref: b.ref})
	must(t, err)
	names, err = n.Names()
	must(t, err)
	want.Equal(t, names, nil)
}
