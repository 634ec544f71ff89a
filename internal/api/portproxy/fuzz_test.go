package portproxy

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzHosts wants a port to have one host name, and no name that leads to it to be left to the API.
func FuzzHosts(f *testing.F) {
	for _, host := range []string{"80-abc.boxes.test", "080-abc.boxes.test:1", "a.80-abc.localhost.", "65536-a.BOXES.test", "[::1]:80"} {
		f.Add("https://boxes.test", host)
	}
	f.Fuzz(func(t *testing.T, text, host string) {
		domain, err := ParseDomain(text, false)
		if testfuzz.Refused(t, err) {
			return
		}
		if to, claimed := domain.route(host); to != (target{}) {
			origin, err := url.Parse(domain.URL(to.box, to.port, 1))
			want.NoError(t, err)
			again, _ := domain.route(origin.Host)
			want.Equal(t, []any{claimed, again, strings.Contains(strings.ToLower(host), origin.Hostname())}, []any{true, to, true})
		}
	})
}

// FuzzCredentials wants net/http to find none of berth's in what a box is sent, and no cookie for a domain in what it sends.
func FuzzCredentials(f *testing.F) {
	f.Add("a=1&"+protocol.QueryPortToken+"=b&c", "a=1; "+plainCookie+"=b;="+secureCookie+"=c", "a=b; dOmain =boxes.test; Path=/")
	f.Fuzz(func(t *testing.T, query, cookies, setCookie string) {
		rest, _ := cutQueryTokens(query)
		values, _ := url.ParseQuery(rest)
		want.Equal(t, values.Has(protocol.QueryPortToken), false)
		request, answer := http.Request{Header: http.Header{"Cookie": {cookies}}}, http.Response{Header: http.Header{"Set-Cookie": {setCookie}}}
		withholdCredentials(request.Header)
		confineToOrigin(answer.Header)
		for _, cookie := range append(request.Cookies(), answer.Cookies()...) {
			if cookie.Name == plainCookie || cookie.Name == secureCookie || cookie.Domain != "" {
				t.Fatalf("%v gets through", cookie)
			}
		}
	})
}
