package berth

import (
	"cmp"
	"net"
	"net/netip"
	"os"
	"strconv"

	"github.com/berthworks/berth/events/protocol"
)

const loopback = "127.0.0.1"

// address is where a door listens.
type address struct {
	host string // as it was given; empty for every interface
	port int    // 0 to have one picked
}

// parseListen accepts only loopback without TLS, since tokens would cross any other network in the clear.
func parseListen(listen string, hasTLS bool) (address, error) {
	host, portText, splitErr := net.SplitHostPort(cmp.Or(listen, loopback+":0"))
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil {
		return address{}, protocol.Errorf(protocol.CodeListenFailed, "give one such as 127.0.0.1:8080", "%.100q is not an address with a port", listen)
	}
	parsed := address{host, int(port)}
	if ip, _ := netip.ParseAddr(parsed.bound()); !hasTLS && !ip.IsLoopback() {
		return address{}, protocol.Errorf(protocol.CodeListenFailed, "give --tls-cert and --tls-key, or a loopback address such as 127.0.0.1:8080",
			"%.100q is not on loopback, and this server has no TLS", listen)
	}
	return parsed, nil
}

// addresses returns those of the two doors.
func (c Config) addresses() (forHTTP, forNATS address, err error) {
	if c.TLS != nil && len(c.TLS.Certificates) == 0 && c.TLS.GetCertificate == nil && c.TLS.GetConfigForClient == nil {
		return forHTTP, forNATS, protocol.Errorf(protocol.CodeListenFailed, "make it with berth.LoadTLS", "Config.TLS has no certificate")
	}
	if forHTTP, err = parseListen(c.Listen, c.TLS != nil); err == nil {
		err = c.checkPorts(forHTTP)
	}
	if err != nil || c.NATSListen == "" {
		return forHTTP, address{host: forHTTP.host}, err
	}
	forNATS, err = parseListen(c.NATSListen, c.TLS != nil)
	return forHTTP, forNATS, err
}

// bound returns the host to listen on. No resolver gets to say that localhost is elsewhere.
func (a address) bound() string {
	if a.host == "localhost" {
		return loopback
	}
	return a.host
}

func (a address) listen(port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort(a.bound(), strconv.Itoa(port)))
}

// url keeps a name that was given, since a certificate is likely to be for that.
func (a address) url(scheme string, port int) string { return scheme + "://" + a.forOthers(port) }

func (a address) forOthers(port int) string {
	host := a.host
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		machine, _ := os.Hostname()
		host = cmp.Or(machine, "localhost")
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// onKeptPort opens a door at its port. If that is to be picked, it tries the one that was picked before.
func onKeptPort[Door any](at address, kept int, open func(port int) (Door, error)) (Door, error) {
	door, err := open(cmp.Or(at.port, kept))
	if err != nil && at.port == 0 {
		door, err = open(0)
	}
	if err != nil {
		return door, protocol.Errorf(protocol.CodeListenFailed, "choose another address, or port 0 for a free port", "%v", err)
	}
	return door, nil
}

// checkPort finds a port that is taken early, for a door that opens later.
func checkPort(at address) error {
	if at.port == 0 {
		return nil
	}
	listener, err := onKeptPort(at, 0, at.listen)
	if err != nil {
		return err
	}
	return listener.Close()
}
