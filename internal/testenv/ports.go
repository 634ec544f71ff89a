package testenv

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
)

var handedOut sync.Map

// FreeAddress returns a loopback host:port for a server that must know it beforehand, or keep it over a restart. The port
// lies below those that the kernel gives to outgoing connections.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(12000+rand.IntN(20000)))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		if listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
	t.Fatal("found no free port on loopback")
	return ""
}
