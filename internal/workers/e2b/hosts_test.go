package e2b

import (
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

// Nothing here dials: the hosts are only compared.
func TestWhereTheCloudIs(t *testing.T) {
	own, err := hostsOf("", "")
	want.NoError(t, err)
	want.Equal(t, own.api, "https://api.e2b.app")
	for _, c := range []struct{ api, sandbox, domain, daemon string }{
		{daemon: "https://sandbox.e2b.app"},
		{domain: "e2b.app", daemon: "https://sandbox.e2b.app"},
		{domain: "eu.example:8443", daemon: "https://49983-abc.eu.example:8443"},
		{api: "https://api.own.example/", daemon: "https://49983-abc.own.example"},
		{api: "http://127.0.0.1:1", sandbox: "http://localhost:2/", domain: "other.example", daemon: "http://localhost:2"},
		{api: "https://own.example"},
		{domain: "other.example/path"},
		{domain: "x@other.example"},
	} {
		h, err := hostsOf(c.api, c.sandbox)
		want.NoError(t, err)
		if got, err := h.daemon("abc", c.domain); got != c.daemon || (err == nil) != (c.daemon != "") {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
	for _, bad := range []string{"http://api.example", "api.example", "ftp://localhost", "https://me:word@api.example", "https://api.example?a"} {
		_, err := hostsOf(bad, "")
		want.Code(t, err, protocol.CodeUsage)
		_, err = hostsOf("", bad)
		want.Code(t, err, protocol.CodeUsage)
	}
}
