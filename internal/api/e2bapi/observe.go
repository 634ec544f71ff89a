package e2bapi

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const (
	maxLogLines = 1000
	// maxLogField bounds the command line or path in one of them, and so the answer.
	maxLogField = 2048
)

// number reads one from the query, or gives otherwise.
func (c call) number(name string, otherwise int64) (int64, error) {
	text := c.r.URL.Query().Get(name)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseUint(text, 10, 47) // which keeps a time within the year 9999
	if err != nil {
		return 0, protocol.Invalid(name, "leave it out for the default", "is not a whole number in range")
	}
	return int64(n), nil
}

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	MemCache      int64     `json:"memCache"`
	DiskUsed      int64     `json:"diskUsed"`
	DiskTotal     int64     `json:"diskTotal"`
}

// metrics has one sample, since none is kept: that of now, if the range holds it.
func (d *door) metrics(ctx context.Context, c call) error {
	box, err := d.sandbox(ctx, c)
	if err != nil {
		return err
	}
	start, err := c.number("start", 0)
	if err != nil {
		return err
	}
	end, err := c.number("end", math.MaxInt64)
	if err != nil {
		return err
	}
	var samples []metric
	// The SDK rounds to seconds, so its "now" can lie in the one before or after.
	if now := time.Now().Unix(); start <= now+1 && now-1 <= end {
		u, err := d.service.Usage(ctx, c.caller, protocol.BoxRequest{Box: box.ID})
		if err != nil {
			return err
		} else if u.CPUs > 0 {
			samples = append(samples, metric{
				u.At, u.At.Unix(), int(math.Ceil(u.CPUs)), math.Round(1e4*u.CPUsUsed/u.CPUs) / 100, u.MemoryUsed, u.MemoryBytes, u.MemoryCached, u.DiskUsed, u.DiskBytes,
			})
		}
	}
	return c.answer(http.StatusOK, samples)
}

type logLine struct {
	Timestamp time.Time `json:"timestamp"`
	Line      string    `json:"line"`
}

type logEntry struct {
	Timestamp time.Time         `json:"timestamp"`
	Level     string            `json:"level"`
	Message   string            `json:"message"`
	Fields    map[string]string `json:"fields"`
}

type logPage struct {
	Logs    []logLine  `json:"logs"`
	Entries []logEntry `json:"logEntries"`
}

func (p *logPage) add(event protocol.Event) {
	entry := logEntry{event.Time, "info", event.Type, map[string]string{
		"logger": "berth", "actor": event.Actor, "subject": event.Subject, "position": strconv.FormatUint(event.Position, 10),
	}}
	if strings.HasSuffix(event.Type, "failed") {
		entry.Level = "error"
	}
	line := map[string]any{"level": entry.Level, "message": entry.Message}
	for name, value := range entry.Fields {
		line[name] = value
	}
	for name, value := range event.Unsealed {
		if len(value) <= maxLogField {
			line[name], entry.Fields[name] = value, string(value)
			continue
		}
		start := fmt.Sprintf("%s… (cut, of %d bytes)", strings.ToValidUTF8(string(value[:maxLogField]), ""), len(value))
		line[name], entry.Fields[name] = start, start
	}
	text, _ := service.Encode(line) // strings, and JSON that has been checked
	p.Logs, p.Entries = append(p.Logs, logLine{event.Time, string(text)}), append(p.Entries, entry)
}

// logs tells the box's events, also once it has ended.
func (d *door) logs(ctx context.Context, c call) error {
	box, err := d.anySandbox(ctx, c, c.r.PathValue("id"))
	if err != nil {
		return err
	}
	start, err := c.number("start", 0)
	if err != nil {
		return err
	}
	limit, err := c.number("limit", maxLogLines)
	if err != nil {
		return err
	}
	var answer logPage
	room := func() bool { return int64(len(answer.Logs)) < min(limit, maxLogLines) }
	for request, more := (protocol.EventsRequest{Box: box.ID, Since: time.UnixMilli(start)}), true; more && room(); {
		page, err := d.service.Events(ctx, c.caller, request)
		if err != nil {
			return err
		}
		for _, event := range page.Events {
			if room() && !strings.HasPrefix(event.Type, "action.") {
				answer.add(event)
			}
		}
		request.After, more = page.Through, page.More
	}
	return c.answer(http.StatusOK, answer)
}
