package service

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/state"
)

// MetricsParts is what the service counts. Its labels never hold a caller's text, so their number is bounded.
type MetricsParts struct {
	built    sync.Once
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
	byOp     sync.Map // of opMetrics, which saves each request two look-ups by label
}

type opMetrics struct {
	succeeded prometheus.Counter
	seconds   prometheus.Observer
}

func (m *MetricsParts) build() {
	m.requests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "berth_requests_total", Help: "Requests and streams that have ended, by operation and by ok or the error's code.",
	}, []string{"op", "code"})
	m.seconds = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "berth_request_duration_seconds", Help: "How long they took.", Buckets: prometheus.ExponentialBuckets(0.0005, 4, 10),
	}, []string{"op"})
	m.registry = prometheus.NewRegistry()
	m.registry.MustRegister(m.requests, m.seconds, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

func (s *Service) observe(op string, took time.Duration, err error) {
	m := &s.Metrics
	found, known := m.byOp.Load(op)
	if !known {
		m.built.Do(m.build)
		found, _ = m.byOp.LoadOrStore(op, opMetrics{m.requests.WithLabelValues(op, "ok"), m.seconds.WithLabelValues(op)})
	}
	if found.(opMetrics).seconds.Observe(took.Seconds()); err == nil {
		found.(opMetrics).succeeded.Inc()
	} else {
		m.requests.WithLabelValues(op, string(Coded(err).Code)).Inc()
	}
}

// Gatherer returns the metrics as they stand. Those of the ledger are left out while the engine gives no answer.
func (s *Service) Gatherer(ctx context.Context) prometheus.Gatherer {
	s.Metrics.built.Do(s.Metrics.build)
	now := prometheus.NewRegistry()
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		vector := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "berth_" + name, Help: help}, labels)
		now.MustRegister(vector)
		return vector
	}
	flag := func(name, help string, set bool) {
		if value := gauge(name, help).WithLabelValues(); set {
			value.Set(1)
		}
	}
	described, err := s.Server.Describe(ctx)
	healthy := err == nil && s.Healthy(ctx) == nil
	gauge("build_info", "Always 1.", "version").WithLabelValues(described.Version).Set(1)
	flag("healthy", "1 while the sequencer answers.", healthy)
	flag("low_disk", "1 while only commands that end something are accepted.", described.LowDisk)
	if healthy {
		s.measureLedger(ctx, gauge)
	}
	return prometheus.Gatherers{s.Metrics.registry, now}
}

func (s *Service) measureLedger(ctx context.Context, gauge func(name, help string, labels ...string) *prometheus.GaugeVec) {
	if log, err := s.Engine.Status(ctx); err == nil {
		gauge("log_position", "The position of the latest event.").WithLabelValues().Set(float64(log.Position))
		gauge("log_commits", "The number of the latest commit.").WithLabelValues().Set(float64(log.Commit))
	}
	boxes := gauge("boxes", "Boxes that have not ended.", "state", "provider")
	execs := gauge("execs", "Commands that have not ended.").WithLabelValues()
	actions := gauge("pending_actions", "Work for providers that has not ended, and whether its last attempt failed.", "kind", "failing")
	for _, provider := range s.Boxes.ProviderIDs("") {
		for _, at := range []protocol.BoxState{protocol.BoxBooting, protocol.BoxRunning, protocol.BoxPaused, protocol.BoxAsleep, protocol.BoxRemoving, protocol.BoxUnknown} {
			boxes.WithLabelValues(string(at), provider)
		}
	}
	// A failure here shows in berth_healthy at the next scrape.
	_ = s.Engine.ReadLocal(ctx, func(v *state.View) error {
		for _, id := range box.Live.Scan(v, "", "") {
			row, _ := box.Boxes.Get(v, id)
			boxes.WithLabelValues(string(row.Describe(v).State), row.Spec.Provider).Inc()
			execs.Add(float64(len(row.Execs)))
		}
		for _, action := range rules.Actions.Scan(v, "", "") {
			actions.WithLabelValues(action.Kind, strconv.FormatBool(action.LastError != nil)).Inc()
		}
		return nil
	})
}
