package filesync

// rules say what is left out of the sync. The device enforces them, and the box has a copy to spare itself work.
type rules struct {
	// folds is set where the device's file system takes several spellings for one name.
	folds    bool
	reserved map[string]bool // paths of berth's own folders, folded if folds is set
	extra    patterns
	folders  map[string]folderRules
	version  int
}

// folderRules come from one folder's .gitignore.
type folderRules struct {
	own patterns
	// added are the box's contributions. Each can ignore more, and none can take anything back.
	added []patterns
}

func newRules(folds bool, reserved, extra []string) *rules {
	r := &rules{folds: folds, reserved: map[string]bool{}, extra: compile(extra, folds), folders: map[string]folderRules{}}
	for _, path := range reserved {
		r.reserved[r.spell(path)] = true
	}
	return r
}

func (r *rules) set(folder string, own []string, added [][]string) {
	r.version++
	if len(own)+len(added) == 0 {
		delete(r.folders, folder)
		return
	}
	compiled := folderRules{own: compile(own, r.folds)}
	for _, lines := range added {
		compiled.added = append(compiled.added, compile(lines, r.folds))
	}
	r.folders[folder] = compiled
}

func (r *rules) spell(path string) string {
	if r.folds {
		return fold(path)
	}
	return path
}

// protects reports whether no pattern can make a path sync, and no cleaning may delete it.
func (r *rules) protects(path string) bool {
	_, name := split(path)
	return neverSynced(name) || len(r.reserved) > 0 && r.reserved[r.spell(path)]
}

// ignores judges a path whose parent is not ignored.
func (r *rules) ignores(path string, folder bool) bool {
	if r.protects(path) {
		return true
	}
	if len(r.extra) > 0 {
		if ignored, matched := r.extra.judge(r.spell(path), folder); matched {
			return ignored
		}
	}
	decided := false
	for above := path; above != ""; {
		above, _ = split(above)
		here, found := r.folders[above]
		if !found {
			continue
		}
		below := path
		if above != "" {
			below = path[len(above)+1:]
		}
		below = r.spell(below)
		for _, list := range here.added {
			if ignored, _ := list.judge(below, folder); ignored {
				return true
			}
		}
		if !decided {
			var ignored bool
			if ignored, decided = here.own.judge(below, folder); ignored {
				return true
			}
		}
	}
	return false
}
