package portproxy

import (
	"net/url"
	"strings"
	"testing"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/want"
)

func TestADomainsURLsLeadBackToTheirPorts(t *testing.T) {
	for given, wanted := range map[string]string{
		"":                         "http://80-abc.localhost:7420",
		"Boxes.Example.":           "http://80-abc.boxes.example:7420",
		"boxes.example:80":         "http://80-abc.boxes.example",
		"https://boxes.example":    "https://80-abc.boxes.example",
		"https://boxes.example:80": "https://80-abc.boxes.example:80",
		"dev.localhost":            "http://80-abc.dev.localhost:7420",
	} {
		domain, err := ParseDomain(given, false)
		want.NoError(t, err)
		want.Equal(t, domain.URL("abc", 80, 7420), wanted)
		parsed, _ := url.Parse(wanted)
		to, _ := domain.route(parsed.Host)
		want.Equal(t, to, target{"abc", 80})
	}
}

func TestWhatIsNoDomainIsRefused(t *testing.T) {
	for _, given := range []string{".", "*.example", "a..b", "a/b", "-a.example", "127.0.0.1", "[::1]", "a:", "a:0", "a:65536", "http://a", "bücher.example", strings.Repeat("a", 64)} {
		_, err := ParseDomain(given, true)
		want.Code(t, err, protocol.CodeListenFailed)
	}
}

func TestOtherNamesAreLeftToTheAPI(t *testing.T) {
	domain, err := ParseDomain("boxes.example", true)
	want.NoError(t, err)
	for _, host := range []string{"", "localhost:1", "[::1]:1", "boxes.example", ".boxes.example", "api.boxes.example", "80-.boxes.example", "80-abc.xboxes.example", "80-abc.boxes.example.org"} {
		if domain.Claims(host) {
			t.Errorf("%q is claimed", host)
		}
	}
}
