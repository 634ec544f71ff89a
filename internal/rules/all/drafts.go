package all

import (
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/internal/rules/draft"
)

func draftSets() rules.Sets {
	return rules.Sets{{Name: draft.Name, Set: draft.Rules{}}, {Name: conversation.Name, Set: conversation.Rules{}}}
}
