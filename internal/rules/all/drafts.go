package all

import "github.com/berthworks/berth/internal/rules"

func draftSets() rules.Sets { return nil }
