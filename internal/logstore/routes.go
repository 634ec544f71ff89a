package logstore

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/berthworks/berth/events/protocol"
)

// gate is the TLS of the routes, which is all that guards them. It remembers whom it let in.
type gate struct {
	config *tls.Config
	given  *tls.Config

	mu       sync.Mutex
	admitted map[string]tls.ConnectionState // by the hash of the key, as NATS pins it
}

// newGate makes sure that both ends of a route show a certificate and check the other's. NATS uses the one config to
// dial and to accept, and adds no demand of its own.
func newGate(given *tls.Config) (*gate, error) {
	if given == nil || given.GetConfigForClient != nil {
		return nil, errors.New("the log's routes need one TLS config for all peers")
	}
	g := &gate{config: given.Clone(), given: given, admitted: map[string]tls.ConnectionState{}}
	checksChains := given.ClientAuth == tls.RequireAndVerifyClientCert
	if given.VerifyConnection == nil && given.VerifyPeerCertificate == nil && (!checksChains || given.InsecureSkipVerify) {
		return nil, errors.New("the TLS config of the log's routes does not check peers both ways")
	}
	if !checksChains {
		g.config.ClientAuth = tls.RequireAnyClientCert
	}
	g.config.MinVersion, g.config.SessionTicketsDisabled = tls.VersionTLS13, true
	g.config.VerifyPeerCertificate = nil
	g.config.VerifyConnection = func(state tls.ConnectionState) error {
		if err := g.verify(state); err != nil {
			return err
		}
		key := sha256.Sum256(state.PeerCertificates[0].RawSubjectPublicKeyInfo)
		g.mu.Lock()
		defer g.mu.Unlock()
		g.admitted[hex.EncodeToString(key[:])] = state
		return nil
	}
	return g, nil
}

func (g *gate) verify(state tls.ConnectionState) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("the peer showed no certificate")
	}
	if g.given.VerifyPeerCertificate != nil {
		var raw [][]byte
		for _, certificate := range state.PeerCertificates {
			raw = append(raw, certificate.Raw)
		}
		if err := g.given.VerifyPeerCertificate(raw, state.VerifiedChains); err != nil {
			return err
		}
	}
	if g.given.VerifyConnection != nil {
		return g.given.VerifyConnection(state)
	}
	return nil
}

// review checks the admitted keys again. If any fails now, it returns those that still pass, and otherwise nil.
func (g *gate) review() server.PinnedCertSet {
	g.mu.Lock()
	defer g.mu.Unlock()
	// An empty set would pin nothing, so it holds a hash that no key has.
	passing, before := server.PinnedCertSet{hex.EncodeToString(make([]byte, sha256.Size)): {}}, len(g.admitted)
	for key, state := range g.admitted {
		if g.verify(state) == nil {
			passing[key] = struct{}{}
		} else {
			delete(g.admitted, key)
		}
	}
	if len(g.admitted) == before {
		return nil
	}
	return passing
}

func splitAddress(address string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.Atoi(digits)
	}
	if err != nil || port < 1 || port > 65535 {
		return "", 0, protocol.Errorf(protocol.CodeInvalidRequest, "write it as HOST:PORT, with a port from 1 to 65535",
			"%q is not an address for the log's routes", address)
	}
	return host, port, nil
}

// routeList sorts routes and adds this server's own: a new server takes their count for the size of the cluster.
func (r *Replica) routeList(routes []string) ([]string, error) {
	routes = append(slices.Clone(routes), r.config.Advertise)
	for _, route := range routes {
		if _, _, err := splitAddress(route); err != nil {
			return nil, err
		}
	}
	slices.Sort(routes)
	return slices.Compact(routes), nil
}

func routeURLs(routes []string) (urls []*url.URL) {
	for _, route := range routes {
		urls = append(urls, &url.URL{Scheme: "nats-route", Host: route})
	}
	return urls
}

// SetRoutes replaces the addresses of the other servers, and hangs up on each whose key the TLS config no longer accepts.
// It costs nothing if neither has changed.
func (r *Replica) SetRoutes(routes []string) error {
	routes, err := r.routeList(routes)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	passing := r.gate.review()
	if passing == nil && slices.Equal(routes, r.routes) {
		return nil
	}
	r.routes = routes
	// A change of pins is the one way to make NATS drop a route whichever side dialled. They are lifted again at once.
	if passing != nil {
		if err := r.reload(passing); err != nil {
			return err
		}
	}
	return r.reload(nil)
}

func (r *Replica) reload(pins server.PinnedCertSet) error {
	now := r.running.Load()
	if !now.Running() {
		return nil
	}
	options, err := r.options(now.holdsLog)
	if err != nil {
		return err
	}
	options.Cluster.TLSPinnedCerts = pins
	return now.ReloadOptions(options)
}
