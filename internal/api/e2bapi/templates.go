package e2bapi

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// baseTemplate is a box as it boots. Every other template is a snapshot.
	baseTemplate = "base"
	// maxNamed bounds the templates that an error lists.
	maxNamed = 20
)

// snapshots returns those that the caller may see, oldest first.
func (d *door) snapshots(ctx context.Context, c call) (all []protocol.Snapshot, _ error) {
	for request, more := (protocol.SnapshotListRequest{}), true; more; {
		page, err := d.service.ListSnapshots(ctx, c.caller, request)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(page.Snapshots, func(s protocol.Snapshot) bool { return s.RestorePoint })...)
		request.After, more = page.Next, page.Next != 0
	}
	return all, nil
}

func (d *door) template(ctx context.Context, c call, ref string) (protocol.Snapshot, error) {
	all, err := d.snapshots(ctx, c)
	if err != nil {
		return protocol.Snapshot{}, err
	}
	// The id comes first, or anyone could capture it by taking it as a name.
	if i := slices.IndexFunc(all, func(s protocol.Snapshot) bool { return s.ID == ref }); i >= 0 {
		return all[i], nil
	} else if i := slices.IndexFunc(all, func(s protocol.Snapshot) bool { return s.Name == ref }); i >= 0 {
		return all[i], nil
	}
	known := []string{baseTemplate}
	for _, s := range all[max(len(all)-maxNamed, 0):] {
		known = append(known, cmp.Or(s.Name, s.ID))
	}
	return protocol.Snapshot{}, statusError(http.StatusNotFound, "there is no template %.70q; a template is base or one of your snapshots, such as: %s", ref, strings.Join(known, ", "))
}

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`

	created time.Time
}

func snapshotInfoOf(s protocol.Snapshot) snapshotInfo {
	return snapshotInfo{s.ID, strings.Fields(s.Name), s.CreatedAt}
}

func (d *door) takeSnapshot(ctx context.Context, c call) error {
	var r struct {
		Name string `json:"name"`
	}
	box, err := d.readFor(ctx, c, &r)
	if err != nil {
		return err
	} else if r.Name == baseTemplate {
		return protocol.Invalid("name", "choose another", "is that of the template which every server has")
	}
	snapshot, err := d.service.Snapshot(ctx, c.caller, protocol.SnapshotRequest{Box: box.ID, Name: r.Name})
	if err != nil {
		return err
	}
	return c.answer(http.StatusCreated, snapshotInfoOf(snapshot))
}

func (d *door) listSnapshots(ctx context.Context, c call) error {
	all, err := d.snapshots(ctx, c)
	if err != nil {
		return err
	}
	var chosen []snapshotInfo
	box, name := c.r.URL.Query().Get("sandboxID"), c.r.URL.Query().Get("name")
	for _, s := range all {
		if (box == "" || box == s.Box) && (name == "" || name == s.Name || name == s.ID) {
			chosen = append(chosen, snapshotInfoOf(s))
		}
	}
	return answerPage(c, chosen, func(s snapshotInfo) string { return placeOf(s.created, s.SnapshotID) })
}

func (d *door) deleteTemplate(ctx context.Context, c call) error {
	ref := c.r.PathValue("id")
	if ref == baseTemplate {
		return statusError(http.StatusBadRequest, "the template base cannot be deleted")
	}
	snapshot, err := d.template(ctx, c, ref)
	if err == nil {
		_, err = d.service.DropSnapshot(ctx, c.caller, protocol.DropSnapshotRequest{Snapshot: snapshot.ID})
	}
	return c.done(err)
}

// templateInfo leaves out what E2B counts and berth does not. A zero stands for no limit.
type templateInfo struct {
	TemplateID  string    `json:"templateID"`
	Names       []string  `json:"names"`
	Aliases     []string  `json:"aliases"`
	Public      bool      `json:"public"`
	BuildStatus string    `json:"buildStatus"`
	EnvdVersion string    `json:"envdVersion"`
	CreatedAt   time.Time `json:"createdAt"`
	UpdatedAt   time.Time `json:"updatedAt"`
	CPUCount    int       `json:"cpuCount"`
	MemoryMB    int       `json:"memoryMB"`
	DiskSizeMB  int       `json:"diskSizeMB"`
}

func (d *door) listTemplates(ctx context.Context, c call) error {
	all, err := d.snapshots(ctx, c)
	if err != nil {
		return err
	}
	var templates []templateInfo
	for _, s := range slices.Insert(all, 0, protocol.Snapshot{ID: baseTemplate, Name: baseTemplate, CreatedAt: time.Unix(0, 0).UTC()}) {
		templates = append(templates, templateInfo{
			TemplateID: s.ID, Names: strings.Fields(s.Name), Aliases: strings.Fields(s.Name), Public: s.ID == baseTemplate,
			BuildStatus: "ready", EnvdVersion: envdVersion, CreatedAt: s.CreatedAt, UpdatedAt: s.CreatedAt,
		})
	}
	return c.answer(http.StatusOK, templates)
}
