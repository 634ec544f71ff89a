// Package winguest is what this program does inside Windows Sandbox: it sets the box up as its plan says, and then serves
// the guest protocol through the run folder.
package winguest

import "github.com/berthworks/berth/internal/winpath"

// What the host puts into winpath.Launch.
const (
	ProgramFile = "berth.exe"
	PlanFile    = "plan.json"
)

const argument = "berth-windows-guest"

// LogonCommand starts the guest. It holds nothing of a user's, so nothing needs quoting.
const LogonCommand = winpath.Launch + `\` + ProgramFile + " " + argument

// Plan is what one run of a box is to be.
type Plan struct {
	Boot      string          `json:"boot"`
	Workspace string          `json:"workspace"`
	Drives    []winpath.Drive `json:"drives"`
	// Dir, if set, is made a folder.
	Dir string `json:"dir,omitzero"`
	// Network says that the box has one, from whose local part it must be walled off.
	Network bool `json:"network,omitzero"`
}
