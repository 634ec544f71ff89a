package logstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	monitorPort     = "8222"
	maxMonitorBytes = 4 << 20
	syncRemedy      = "name each server's monitoring endpoint with --nats-monitor URL, or pass --assume-fsync if you know that all have sync_interval: always"
)

// monitored is what berth reads of a server's /varz.
type monitored struct {
	ID         string `json:"server_id"`
	Name       string `json:"server_name"`
	MaxPayload int64  `json:"max_payload"`
	JetStream  struct {
		Config struct {
			SyncAlways bool `json:"sync_always"`
		} `json:"config"`
		Meta struct {
			Size int `json:"cluster_size"`
		} `json:"meta"`
	} `json:"jetstream"`
}

// checkSync refuses unless every holder of the stream, or with no stream every server, is seen to sync every write. Only
// the monitoring endpoint tells.
func (x *External) checkSync(ctx context.Context, info *server.StreamInfo) error {
	if x.config.AssumeFsync {
		return nil
	}
	servers, failures, err := x.monitor(ctx)
	if err != nil {
		return err
	}
	if info != nil && failures != "" { // a server may have gone away while its endpoint was waited for
		if later, err := x.infoAfterElection(ctx); err == nil {
			info = later
		}
	}
	// An endpoint with the right name may belong to another cluster. The ID is new with each start of a server.
	own := x.conn.ConnectedServerName()
	if seen, ok := servers[own]; ok && seen.ID != x.conn.ConnectedServerId() {
		return unfit(syncRemedy, "the monitoring endpoint that calls itself %s belongs to another NATS server", own)
	}
	names := []string{own}
	if info == nil {
		names = append(names, slices.Sorted(maps.Keys(servers))...)
	} else if info.Cluster != nil {
		names = holders(info)
	}
	for _, name := range names {
		seen, ok := servers[name]
		switch {
		case !ok && isAway(info, name):
			// Or berth could not start while one server is down.
			x.config.Logger.Warn("a NATS server that holds a replica is down, so whether it syncs every write was not checked", "server", name)
		case !ok:
			return unfit(syncRemedy, "cannot tell whether NATS server %s syncs every write, as no monitoring endpoint answers for it%s", name, failures)
		case !seen.JetStream.Config.SyncAlways:
			return unfit("set `sync_interval: always` in its jetstream block; --nats-monitor names other endpoints, and --assume-fsync skips this check",
				"NATS server %s does not sync every write, so a power cut could lose acknowledged commits", name)
		case seen.MaxPayload < minPayload:
			return payloadTooSmall(name, seen.MaxPayload)
		}
	}
	return nil
}

func isAway(info *server.StreamInfo, name string) bool {
	return info != nil && info.Cluster != nil && slices.ContainsFunc(info.Cluster.Replicas, func(peer *server.PeerInfo) bool {
		return peer.Name == name && (peer.Offline || !isHeard(peer))
	})
}

// monitor returns the servers whose endpoints answer, by name, and a remark on those that do not.
func (x *External) monitor(ctx context.Context) (servers map[string]monitored, failures string, err error) {
	var endpoints []*url.URL
	if len(x.config.MonitorURLs) > 0 {
		if endpoints, err = parseURLs(strings.Join(x.config.MonitorURLs, ","), "--nats-monitor", "http", "https"); err != nil {
			return nil, "", err
		}
	} else {
		endpoints = defaultEndpoints(x.addresses())
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if x.config.CAFile != "" {
		roots, err := os.ReadFile(x.config.CAFile)
		if err != nil {
			return nil, "", err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(roots)
	}
	client := &http.Client{Transport: transport, Timeout: heardWithin}
	answers, errs := make([]monitored, len(endpoints)), make([]error, len(endpoints))
	var asking sync.WaitGroup
	for i, endpoint := range endpoints {
		asking.Go(func() { answers[i], errs[i] = readVarz(ctx, client, endpoint) })
	}
	asking.Wait()
	servers = map[string]monitored{}
	for i, answer := range answers {
		if errs[i] == nil {
			servers[answer.Name] = answer
		} else {
			failures += fmt.Sprintf(" (%s: %v)", endpoints[i].Host, errs[i])
		}
	}
	return servers, failures, nil
}

func defaultEndpoints(addresses []*url.URL) (endpoints []*url.URL) {
	seen := map[string]bool{}
	for _, address := range addresses {
		if host := address.Hostname(); !seen[host] {
			seen[host] = true
			endpoints = append(endpoints, &url.URL{Scheme: "http", Host: net.JoinHostPort(host, monitorPort)})
		}
	}
	return endpoints
}

func readVarz(ctx context.Context, client *http.Client, endpoint *url.URL) (answer monitored, err error) {
	if !strings.HasSuffix(endpoint.Path, "/varz") {
		endpoint = endpoint.JoinPath("varz")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint.String(), nil)
	if err != nil {
		return answer, err
	}
	response, err := client.Do(request)
	if err != nil {
		return answer, errors.Unwrap(err) // which leaves out the URL
	}
	defer response.Body.Close()
	if json.NewDecoder(io.LimitReader(response.Body, maxMonitorBytes)).Decode(&answer) != nil || answer.ID == "" {
		return answer, fmt.Errorf("%s is not the answer of a NATS server", response.Status)
	}
	return answer, nil
}

// hasTwoServers counts a server that is down if monitoring tells of it, or the log would have too few replicas for good.
// Without monitoring it goes by the addresses that were given and that the cluster told of.
func (x *External) hasTwoServers(ctx context.Context) bool {
	if x.config.AssumeFsync && len(x.config.MonitorURLs) == 0 {
		return len(x.conn.Servers()) == 2
	}
	servers, _, _ := x.monitor(ctx)
	return servers[x.conn.ConnectedServerName()].JetStream.Meta.Size == 2
}
