package portproxy

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const (
	plainCookie = "berth-port"
	// secureCookie has the prefix by which browsers keep other hosts from setting it.
	secureCookie = "__Host-berth-port"
	// maxTokens bounds those that are tried from each place. A page on a sibling host can add cookies of the plain name.
	maxTokens = 8

	// e2bTokenHeader is where programs that are written for E2B send a port's token.
	e2bTokenHeader = "E2b-Traffic-Access-Token"

	secretLength   = 26
	secretAlphabet = "abcdefghijklmnopqrstuvwxyz234567"
)

// credentials is what a request shows.
type credentials struct {
	header, query, cookies []string
	// foreign says that it has a cookie which does not count, since a page of another origin made the request.
	foreign bool
}

func (d *Door) cookieName() string {
	if d.config.Domain.secure {
		return secureCookie
	}
	return plainCookie
}

func (d *Door) origin(r *http.Request) string { return d.config.Domain.scheme() + "://" + r.Host }

func (d *Door) credentialsOf(r *http.Request) (c credentials) {
	c.header = slices.Concat(r.Header.Values(protocol.HeaderPortToken), r.Header.Values(e2bTokenHeader))
	_, c.query = cutQueryTokens(r.URL.RawQuery)
	for _, cookie := range r.CookiesNamed(d.cookieName()) {
		c.cookies = append(c.cookies, cookie.Value)
	}
	if len(c.cookies) > 0 && !isVisitorsOwn(r, d.origin(r)) {
		c.cookies, c.foreign = nil, true
	}
	return c
}

func (c credentials) tokens() (all []string) {
	for _, tokens := range [][]string{c.header, c.query, c.cookies} {
		all = append(all, tokens[:min(len(tokens), maxTokens)]...)
	}
	return all
}

// isLink reports whether the request is that of someone who has opened a URL with a token in it.
func (c credentials) isLink(r *http.Request) bool {
	return len(c.query) > 0 && len(c.header) == 0 && r.Method == http.MethodGet && !isWebSocket(r.Header)
}

// isVisitorsOwn reports whether a request comes from the port's own pages, or from the person at the browser. SameSite
// cannot say that, since the ports under one domain are one site.
func isVisitorsOwn(r *http.Request, origin string) bool {
	header := r.Header
	switch header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return true
	case "":
		// Browsers leave it out for WebSockets, and without TLS for any name but those under localhost.
		if from := header.Get("Origin"); from != "" {
			return strings.EqualFold(from, origin)
		}
		from := header.Get("Referer")
		return from == "" || strings.HasPrefix(from+"/", origin+"/")
	}
	// A link that the person has followed.
	return r.Method == http.MethodGet && header.Get("Sec-Fetch-Dest") == "document" && header.Get("Sec-Fetch-User") == "?1"
}

// tradeForCookie sends a browser on to the same URL without the token. The token is empty if the port let it in without.
func (d *Door) tradeForCookie(w http.ResponseWriter, r *http.Request, token string) {
	if token != "" {
		http.SetCookie(w, &http.Cookie{
			Name: d.cookieName(), Value: token, Path: "/", HttpOnly: true, Secure: d.config.Domain.secure, SameSite: http.SameSiteLaxMode,
		})
	}
	next := *r.URL
	next.RawQuery, _ = cutQueryTokens(next.RawQuery)
	leaveBodyUnread(w, r)
	// In full, or a path that starts with two slashes would name another host.
	w.Header().Set("Location", d.origin(r)+next.RequestURI())
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.WriteHeader(http.StatusSeeOther)
}

// cutQueryTokens leaves the rest of a query byte for byte, since the program in the box may parse it in its own way.
func cutQueryTokens(query string) (rest string, tokens []string) {
	kept := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); name == protocol.QueryPortToken {
			tokens = append(tokens, value)
		}
		return name == protocol.QueryPortToken
	})
	return strings.Join(kept, "&"), tokens
}

// holdsToken goes by a token's shape, which also covers those of other ports and servers.
func holdsToken(text string) bool {
	for _, prefix := range []string{service.TokenPrefix, service.PortTokenPrefix, service.MCPTokenPrefix, service.BoxTicketPrefix} {
		for _, rest, found := strings.Cut(text, prefix); found; _, rest, found = strings.Cut(rest, prefix) {
			if len(rest) >= secretLength && consistsOf(rest[:secretLength], secretAlphabet) {
				return true
			}
		}
	}
	return false
}

func isOurCookie(pair string) bool {
	// A browser sends a cookie that has no name as its value alone.
	name, _, _ := strings.Cut(strings.TrimLeft(pair, "= \t"), "=")
	name = strings.TrimSpace(name)
	return name == plainCookie || name == secureCookie
}

// withholdCredentials takes out of a request's header all that a box must not see.
func withholdCredentials(header http.Header) {
	header.Del(protocol.HeaderPortToken)
	for i, line := range header["Cookie"] {
		pairs := slices.DeleteFunc(strings.Split(line, ";"), func(pair string) bool { return isOurCookie(pair) || holdsToken(pair) })
		header["Cookie"][i] = strings.TrimSpace(strings.Join(pairs, ";"))
	}
	for name, values := range header {
		header[name] = slices.DeleteFunc(values, func(value string) bool { return holdsToken(value) || name == "Cookie" && value == "" })
	}
}

// confineToOrigin takes out of a box's answer all that would reach beyond its own host, or pass for berth's.
func confineToOrigin(header http.Header) {
	header.Del(protocol.HeaderPortError)
	header.Del("Clear-Site-Data") // which clears the cookies of the whole domain
	header.Del("Alt-Svc")
	cookies := slices.DeleteFunc(header["Set-Cookie"], isOurCookie)
	for i, cookie := range cookies {
		parts := strings.Split(cookie, ";")
		attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
			name, _, _ := strings.Cut(attribute, "=")
			return strings.EqualFold(strings.TrimSpace(name), "Domain")
		})
		cookies[i] = strings.Join(parts[:1+len(attributes)], ";")
	}
	header["Set-Cookie"] = cookies
}
