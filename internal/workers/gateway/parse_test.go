package gateway

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

type capture struct {
	net.Conn
	written bytes.Buffer
}

func (c *capture) Write(p []byte) (int, error) { return c.written.Write(p) }
func (*capture) Read([]byte) (int, error)      { return 0, io.EOF }

// hello returns the first record of a TLS client.
func hello(t testing.TB, name string) string {
	var conn capture
	_ = tls.Client(&conn, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake()
	want.Equal(t, conn.written.Len() > 0, true)
	return conn.written.String()
}

// inSmallRecords spreads a record's content over many.
func inSmallRecords(record string) (records string) {
	for rest := record[5:]; rest != ""; rest = rest[min(len(rest), 50):] {
		part := rest[:min(len(rest), 50)]
		records += record[:3] + string([]byte{0, byte(len(part))}) + part
	}
	return records
}

type claimed struct {
	host string
	how  reading
}

func claimOf(first string) claimed {
	host, how := claim([]byte(first))
	return claimed{host, how}
}

func openings(t testing.TB) map[string]claimed {
	named := claimed{"a.test", complete}
	return map[string]claimed{
		hello(t, "A.test"):                                  named,
		inSmallRecords(hello(t, "a.test")):                  named,
		"\x15\x03\x01\x00\x02\x01\x5a" + hello(t, "a.test"): named, // after a warning, which servers pass over
		hello(t, ""):                           {"", complete},
		hello(t, "a.test")[:100]:               {"", incomplete},
		"\x16\x03\x01\x00\x04\x63\x00\x00\x00": {"", unreadable},
		"\x16\x00\x00\x00":                     {"", complete},

		request("A.test.:8080"):                                 named,
		"\r\nget / http/1.1\nhOsT :\ta.test \n\nHost: b.test\n": named,
		"GET http://a.test/x HTTP/1.1\r\nHost: a.test\r\n\r\n":  named,
		"GET /?next=http://b.test HTTP/1.1\nHost: a.test\n\n":   named,
		"CONNECT a.test:443 HTTP/1.1\r\n\r\n":                   named,
		"GET / HTTP/1.0\r\n\r\n":                                {"", complete},
		"GET / HTTP/1.1\r\nHost: a.test\r\n":                    {"", incomplete},
		"GET /lo":                                               {"", incomplete},
		"GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n":   {"", unreadable},
		request("a.test\r\nHost: b.test"):                       {"", unreadable},
		request("a.test\r\n .b.test"):                           {"", unreadable},

		"":                         {"", unsure},
		"GE":                       {"", unsure},
		"GET /key\r\n":             {"", complete},
		"SSH-2.0-OpenSSH_9\r\n":    {"", complete},
		"\x00\x00\x00\x08\x04\xd2": {"", complete},
	}
}

func TestWhichHostAConnectionAsksFor(t *testing.T) {
	for first, wanted := range openings(t) {
		if got := claimOf(first); got != wanted {
			t.Errorf("%.80q: got %+v, wanted %+v", first, got, wanted)
		}
	}
}

// FuzzClaim wants a verdict to hold however the bytes were split, or sending them slowly would get another.
func FuzzClaim(f *testing.F) {
	for first := range openings(f) {
		f.Add(first, uint(len(first)/2))
	}
	f.Add("\u0085"+request("a.test"), uint(1))
	f.Fuzz(func(t *testing.T, first string, split uint) {
		early, late := claimOf(first[:split%uint(len(first)+1)]), claimOf(first)
		if early.how == complete && early != late {
			t.Fatalf("%q is %+v, but its start is %+v", first, late, early)
		}
	})
}

func FuzzQuery(f *testing.F) {
	for _, name := range []string{"a.test", "A\x00.test", strings.Repeat("abc.", 62) + "abcde", strings.Repeat("abc.", 64) + "a"} {
		f.Add(question(name, typeA))
	}
	f.Add(append(question("a", 28)[:headerSize], 0xc0, headerSize, 0, 1, 0, 1))
	f.Fuzz(func(t *testing.T, packet []byte) {
		q, ok := parseQuery(packet)
		if !ok {
			return
		}
		reply, shown := q.reply(codeOK, netip.IPv4Unspecified()), inert(q.name)
		if _, loops := parseQuery(reply); loops || len(reply) > 512 || !bytes.Equal(reply[headerSize:len(q.packet)], packet[headerSize:len(q.packet)]) {
			t.Fatalf("%q gets the reply %q", packet, reply)
		}
		if len(shown) > 253 || strings.Trim(shown, "abcdefghijklmnopqrstuvwxyz0123456789.-_:?") != "" {
			t.Fatalf("%q is shown as %q", q.name, shown)
		}
	})
}
