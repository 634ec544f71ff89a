package portproxy

import (
	"net"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

const (
	defaultDomain = "localhost"
	digits        = "0123456789"
	alphanumeric  = digits + "abcdefghijklmnopqrstuvwxyz"
	// maxDomain leaves room in a host name for a port's own label.
	maxDomain, maxLabel = 200, 63
)

// Domain is where visitors find ports.
type Domain struct {
	name   string
	secure bool
	port   int // 0 for the server's own
}

// ParseDomain reads NAME, or for a server behind a proxy NAME:PORT or https://NAME[:PORT]. Empty is localhost.
func ParseDomain(text string, hasTLS bool) (Domain, error) {
	if text == "" {
		text = defaultDomain
	}
	rest, https := strings.CutPrefix(strings.ToLower(text), "https://")
	name, portText, hasPort := strings.Cut(rest, ":")
	port, isPort := parsePort(portText)
	if name = strings.TrimSuffix(name, "."); !isName(name) || hasPort && !isPort {
		return Domain{}, protocol.Errorf(protocol.CodeListenFailed, "give one such as boxes.example.org, or behind a proxy https://boxes.example.org",
			"%.100q is not a domain for ports", text)
	}
	if https && !hasPort {
		port = 443
	}
	return Domain{name, hasTLS || https, port}, nil
}

func isName(name string) bool {
	labels := strings.Split(name, ".")
	for _, label := range labels {
		if !consistsOf(label, alphanumeric+"-") || len(label) > maxLabel || strings.Trim(label, "-") != label {
			return false
		}
	}
	return len(name) <= maxDomain && !consistsOf(labels[len(labels)-1], digits)
}

func consistsOf(text, characters string) bool {
	return text != "" && strings.Trim(text, characters) == ""
}

// parsePort takes only one spelling of each number, so that a port has one origin.
func parsePort(text string) (int, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return int(port), err == nil && text[0] != '0'
}

func (d Domain) scheme() string {
	if d.secure {
		return "https"
	}
	return "http"
}

// URL returns the origin of a box's port, on a server that listens on serverPort.
func (d Domain) URL(box string, port, serverPort int) string {
	origin := d.scheme() + "://" + strconv.Itoa(port) + "-" + box + "." + d.name
	if d.port != 0 {
		serverPort = d.port
	}
	if d.secure && serverPort == 443 || !d.secure && serverPort == 80 {
		return origin
	}
	return origin + ":" + strconv.Itoa(serverPort)
}

// target is a port of a box. The zero value is none.
type target struct {
	box  string
	port int
}

// Claims reports whether a host name is kept for ports, and so is never the API's.
func (d Domain) Claims(host string) bool {
	_, claimed := d.route(host)
	return claimed
}

// route claims more names than it finds a target for: those below a port's, other spellings, and those under localhost,
// where a box's pages may have been served before the domain was changed.
func (d Domain) route(host string) (to target, claimed bool) {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	for _, domain := range []string{d.name, defaultDomain} {
		labels, below := strings.CutSuffix(host, "."+domain)
		dot := strings.LastIndexByte(labels, '.')
		portText, box, _ := strings.Cut(labels[dot+1:], "-")
		if !below || !consistsOf(portText, digits) || !consistsOf(box, alphanumeric) {
			continue
		}
		if port, isPort := parsePort(portText); isPort && dot < 0 && len(labels) <= maxLabel && domain == d.name {
			to = target{box, port}
		}
		return to, true
	}
	return to, false
}
