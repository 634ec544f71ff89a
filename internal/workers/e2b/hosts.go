package e2b

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

const (
	ownDomain  = "e2b.app"
	daemonPort = "49983"

	digits = "0123456789"
	lower  = "abcdefghijklmnopqrstuvwxyz"
)

// hosts says where the API and the sandboxes' daemons are.
type hosts struct {
	api string
	// sandbox is empty if each sandbox's domain says, and domain is for one that has none.
	sandbox, domain string
}

func hostsOf(api, sandbox string) (hosts, error) {
	h := hosts{api: strings.TrimSuffix(cmp.Or(api, "https://api."+ownDomain), "/"), sandbox: strings.TrimSuffix(sandbox, "/")}
	for _, text := range []string{cmp.Or(h.sandbox, h.api), h.api} {
		at, err := url.Parse(text)
		if err != nil || at.Hostname() == "" || at.User != nil || strings.ContainsAny(text, "?#") || at.Scheme != "https" && (at.Scheme != "http" || !isLoopback(at.Hostname())) {
			return h, protocol.Errorf(protocol.CodeUsage, "give one like https://api.example.com; plain http is only for loopback",
				"a URL for the provider e2b is not one that a key may be sent to")
		}
		if domain, is := strings.CutPrefix(at.Host, "api."); is && text == h.api {
			h.domain = domain
		}
	}
	return h, nil
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

// daemon returns the URL of a sandbox's daemon. The domain is the cloud's word.
func (h hosts) daemon(id, domain string) (string, error) {
	switch domain = cmp.Or(domain, h.domain); {
	case h.sandbox != "":
		return h.sandbox, nil
	case domain == ownDomain:
		return "https://sandbox." + ownDomain, nil
	case domain == "" || len(domain) > 253 || strings.Trim(domain, lower+digits+".-:") != "":
		return "", errors.New("the API gave no usable domain for the sandbox; start the server with BERTH_E2B_SANDBOX_URL")
	}
	return "https://" + daemonPort + "-" + id + "." + domain, nil
}

// isName reports whether text is fit for a path, a host's name and a file's name.
func isName(text, alsoWith string) bool {
	return text != "" && len(text) <= 64 && strings.Trim(text, lower+digits+alsoWith) == ""
}

// isToken reports whether text is fit for a header.
func isToken(text string) bool {
	return text != "" && len(text) <= 4096 && !strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' })
}
