package draft

import (
	"cmp"
	"slices"
	"strings"

	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/state"
)

const (
	// pageBytes ends a page. With the one draft that takes it past, the answer still fits a NATS message.
	pageBytes = 4 << 20
	// pageVersions is how many revisions one page of a history looks at.
	pageVersions = 1000
)

// Current returns one of the owner's drafts, or nil.
func (o Owner) Current(v *state.View, id string) *Version {
	current, exists := heads.Get(v, o.key(id))
	if !exists {
		return nil
	}
	version, _ := versions.Get(v, o.versionKey(id, current.Revision))
	return &version
}

// Changed returns the counter as the owner's latest write or clear left it.
func (o Owner) Changed(v *state.View) uint64 {
	sum, _ := shelves.Get(v, o.key(""))
	return sum.Changed
}

// IsLost reports whether a revision is from a part of the log that a restore or a repair has left behind.
func IsLost(v *state.View, revision uint64) bool {
	for from, to := range gaps.Scan(v, "", "") {
		if state.KeyNumber(from) < revision && revision < to {
			return true
		}
	}
	return false
}

// all returns the ids and revisions of the owner's drafts, oldest first.
func (o Owner) all(v *state.View) (all []Version) {
	for key, current := range heads.Scan(v, o.key(""), "") {
		all = append(all, Version{ID: strings.TrimPrefix(key, o.key("")), Revision: current.Revision})
	}
	slices.SortFunc(all, func(a, b Version) int { return cmp.Compare(a.Revision, b.Revision) })
	return all
}

// page reads as many of some drafts as fit. If that is not all of them, last is the revision at which it stopped.
func (o Owner) page(v *state.View, wanted []Version) (page []Version, last uint64) {
	size := 0
	for _, version := range wanted {
		if size >= pageBytes {
			return page, page[len(page)-1].Revision
		}
		version, _ = versions.Get(v, o.versionKey(version.ID, version.Revision))
		page, size = append(page, version), size+version.Content.Size
	}
	return page, 0
}

// List returns a page of the drafts before a revision, or from the newest, and where the next page starts if any.
func (o Owner) List(v *state.View, before uint64) (page []Version, next uint64) {
	all := slices.DeleteFunc(o.all(v), func(version Version) bool { return before != 0 && version.Revision >= before })
	slices.Reverse(all)
	return o.page(v, all)
}

// Changes returns a page of the drafts written after a revision, the ids of all, and the revision to go on from.
func (o Owner) Changes(v *state.View, after uint64) (page []Version, ids []string, through uint64) {
	all := o.all(v)
	for _, version := range all {
		ids = append(ids, version.ID)
	}
	page, last := o.page(v, slices.DeleteFunc(all, func(version Version) bool { return version.Revision <= after }))
	return page, ids, cmp.Or(last, Counter(v))
}

// History is List for the revisions of one draft that have not been erased.
func (o Owner) History(v *state.View, id string, before uint64) (page []Version, next uint64) {
	size, looked := 0, 0
	for _, version := range versions.Scan(v, o.key(id)+"/", rules.NewestFirst(before-1)) { // 0 wraps around to the newest
		if looked++; looked > pageVersions || size >= pageBytes {
			return page, version.Revision + 1
		}
		if !retention.IsErased(v, version.Content.Key) {
			page, size = append(page, version), size+version.Content.Size
		}
	}
	return page, 0
}
