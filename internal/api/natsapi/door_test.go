package natsapi

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

const ownLogin = `CONNECT {"verbose":false,"user":"a","pass":"own"}` + "\r\n"

// bareDoor has the door's settings, no port, and one account, which berth's own password opens.
func bareDoor(t *testing.T) *Door {
	d := &Door{password: "own"}
	options := d.options()
	options.DontListen, options.NoSystemAccount = true, true
	var err error
	d.server, err = server.NewServer(options)
	want.NoError(t, err)
	d.server.Start()
	t.Cleanup(d.server.Shutdown)
	d.server.LookupOrRegisterAccount("a")
	return d
}

// greeted is a client that has read the door's greeting.
type greeted struct {
	net.Conn
	in *bufio.Reader
}

func enter(t *testing.T, d *Door) greeted {
	conn, err := d.Enter()
	want.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	client := greeted{conn, bufio.NewReader(conn)}
	want.Equal(t, client.hears("INFO"), true)
	return client
}

func (c greeted) hears(start string) bool {
	for {
		if line, err := c.in.ReadString('\n'); err != nil || strings.HasPrefix(line, start) {
			return err == nil
		}
	}
}

// answers reports whether the connection is still served after that text.
func (c greeted) answers(text string) bool {
	go func() { _, _ = io.WriteString(c, text+"PING\r\n") }()
	return c.hears("PONG")
}

func TestALoginIsDueInFiveSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := bareDoor(t)
		for wait, admitted := range map[time.Duration]bool{5*time.Second - time.Millisecond: true, 5*time.Second + time.Millisecond: false} {
			client := enter(t, d)
			time.Sleep(wait)
			want.Equal(t, client.answers(ownLogin), admitted)
		}
	})
}

func TestAClientMayLeave32MiBUnreadForTenSeconds(t *testing.T) {
	const envelope = len("MSG a 1 1048576\r\n\r\n")
	piece := strings.Repeat("a", 1<<20+1)
	for _, c := range []struct {
		mib, more int
		wait      time.Duration
		kept      bool
	}{{32, 0, 0, true}, {32, 1, 0, false}, {1, 0, 10*time.Second - time.Millisecond, true}, {1, 0, 10*time.Second + time.Millisecond, false}} {
		synctest.Test(t, func(t *testing.T) {
			d := bareDoor(t)
			stalled, sender := enter(t, d), enter(t, d)
			want.Equal(t, stalled.answers(ownLogin+"SUB a 1\r\n") && sender.answers(ownLogin), true)
			for size, left := 1<<20-envelope+c.more, c.mib; left > 0; size, left = 1<<20-envelope, left-1 {
				fmt.Fprintf(sender, "PUB a %d\r\n%s\r\n", size, piece[:size])
			}
			want.Equal(t, sender.answers(""), true)
			time.Sleep(c.wait)
			_, _ = io.CopyN(io.Discard, stalled.in, int64(c.mib<<20)) // whether that was cut shows below
			want.Equal(t, stalled.answers(""), c.kept)
		})
	}
}

func TestAnAnswerMayHave8MiB(t *testing.T) {
	conn, err := nats.Connect("", nats.InProcessServer(bareDoor(t).server), nats.UserInfo("a", "own"), nats.Timeout(time.Minute))
	want.NoError(t, err)
	defer conn.Close()
	answers, err := conn.SubscribeSync(nats.NewInbox())
	want.NoError(t, err)
	for size, code := range map[int]protocol.Code{8 << 20: "", 8<<20 + 1: protocol.CodeLimitReached} {
		(&account{conn: conn}).conclude(&nats.Msg{Reply: answers.Subject}, make([]byte, size), nil)
		answer, err := answers.NextMsg(time.Minute)
		want.NoError(t, err)
		want.Equal(t, []any{answer.Header.Get("Nats-Service-Error"), len(answer.Data) == size}, []any{string(code), code == ""})
	}
}
