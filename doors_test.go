package berth

import (
	"crypto/tls"
	"os"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestOnlyLoopbackIsListenedOnWithoutTLS(t *testing.T) {
	for given, wanted := range map[string]string{"": "127.0.0.1", "localhost:80": "127.0.0.1", "[::1]:7": "::1"} {
		forHTTP, forNATS, err := Config{Listen: given}.addresses()
		want.NoError(t, err)
		want.Equal(t, []string{forHTTP.bound(), forNATS.bound()}, []string{wanted, wanted})
		want.Equal(t, forNATS.port, 0)
	}
	secure := &tls.Config{Certificates: make([]tls.Certificate, 1)}
	for _, given := range []string{":80", "0.0.0.0:80", "[::]:80", "192.0.2.1:80", "example.test:80"} {
		for _, config := range []Config{{Listen: given}, {NATSListen: given}} {
			_, _, err := config.addresses()
			want.Contains(t, want.Code(t, err, protocol.CodeListenFailed).Remedy, "--tls-cert")
			config.TLS = secure
			_, _, err = config.addresses()
			want.NoError(t, err)
		}
	}
	for _, config := range []Config{{Listen: "127.0.0.1"}, {NATSListen: "127.0.0.1:65536"}, {TLS: &tls.Config{}}} {
		_, _, err := config.addresses()
		want.Code(t, err, protocol.CodeListenFailed)
	}
}

func TestAURLNamesAHostThatCanBeDialled(t *testing.T) {
	machine, err := os.Hostname()
	want.NoError(t, err)
	for host, wanted := range map[string]string{"": machine, "0.0.0.0": machine, "::": machine, "::1": "[::1]", "example.test": "example.test"} {
		want.Equal(t, address{host: host}.url("https", 7), "https://"+wanted+":7")
	}
}
