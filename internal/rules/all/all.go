// Package all lists the rules of every part of the product.
package all

import (
	"github.com/berthworks/berth/internal/rules"
	"github.com/berthworks/berth/internal/rules/access"
	"github.com/berthworks/berth/internal/rules/box"
	"github.com/berthworks/berth/internal/rules/conversation"
	"github.com/berthworks/berth/internal/rules/device"
	"github.com/berthworks/berth/internal/rules/draft"
	"github.com/berthworks/berth/internal/rules/egress"
	"github.com/berthworks/berth/internal/rules/environment"
	"github.com/berthworks/berth/internal/rules/errand"
	"github.com/berthworks/berth/internal/rules/mcptoken"
	"github.com/berthworks/berth/internal/rules/node"
	"github.com/berthworks/berth/internal/rules/pairing"
	"github.com/berthworks/berth/internal/rules/port"
	"github.com/berthworks/berth/internal/rules/retention"
	"github.com/berthworks/berth/internal/rules/secret"
	"github.com/berthworks/berth/internal/rules/spec"
	"github.com/berthworks/berth/internal/rules/workflow"
)

// Sets returns the rules by which a log is folded and decided.
func Sets() rules.Sets {
	return rules.Sets{
		{Name: access.Name, Set: access.Rules{}}, {Name: retention.Name, Set: retention.Rules{}},
		{Name: node.Name, Set: node.Rules{}}, {Name: box.Name, Set: box.Rules{}}, {Name: box.DrainName, Set: box.DrainRules{}}, {Name: spec.Name, Set: spec.Rules{}},
		{Name: egress.Name, Set: egress.Rules{}}, {Name: port.Name, Set: port.Rules{}}, {Name: secret.Name, Set: secret.Rules{}},
		{Name: device.Name, Set: device.Rules{}}, {Name: pairing.Name, Set: pairing.Rules{}}, {Name: errand.Name, Set: errand.Rules{}},
		{Name: workflow.Name, Set: workflow.Rules{}}, {Name: mcptoken.Name, Set: mcptoken.Rules{}}, {Name: environment.Name, Set: environment.Rules{}},
		{Name: draft.Name, Set: draft.Rules{}}, {Name: conversation.Name, Set: conversation.Rules{}},
	}
}
