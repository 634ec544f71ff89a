package protocol

import (
	"time"

	"github.com/berthworks/berth/events"
)

// The names of the operations on devices.
const (
	OpDevicePair    = "device.pair"
	OpDeviceList    = "device.list"
	OpDeviceRevoke  = "device.revoke"
	OpDeviceCommand = "device.command"
)

// The routes of a device itself. The bearer token of the first is a join token, and of the second the device's key.
const (
	RouteDeviceEnrol = "/v1/device.enrol"
	RouteDeviceLink  = "/v1/device.link"
)

// Codes about devices.
const (
	CodeDeviceNotFound    Code = "device_not_found"
	CodeDeviceUnreachable Code = "device_unreachable"
	CodeDeviceRefused     Code = "device_refused"
	CodeDeviceFailed      Code = "device_failed"
)

// The closed set of device commands.
const (
	CommandMirrorOn       = "mirror-on"
	CommandMirrorOff      = "mirror-off"
	CommandMirrorIgnore   = "mirror-ignore"
	CommandMirrorUnignore = "mirror-unignore"
	CommandSyncPause      = "sync-pause"
	CommandSyncResume     = "sync-resume"
	CommandSyncInstall    = "sync-install"
	CommandSyncUnpair     = "sync-unpair"
	CommandSyncClean      = "sync-clean"
	CommandDevRestart     = "dev-restart"
	CommandDevRebuild     = "dev-rebuild"
	CommandDevRebuildLog  = "dev-rebuild-log"
)

// PairRequest asks for an invitation for one machine.
type PairRequest struct {
	TTLMs int64 `json:"ttlMs,omitzero" doc:"For how long it can be used. The default is 10 minutes."`
}

// DeviceInvitation is given only once.
type DeviceInvitation struct {
	Device    string    `json:"device" doc:"The id that the device will have."`
	JoinURL   string    `json:"joinUrl" doc:"The server's URL, with the join token as its fragment."`
	ExpiresAt time.Time `json:"expiresAt"`
}

// EnrolRequest is what a machine says of itself as it joins. It may be repeated.
type EnrolRequest struct {
	Name        string `json:"name"`
	Fingerprint string `json:"fingerprint" doc:"The SHA-256, in hex, of a key that the device has made and keeps."`
	Platform    string `json:"platform,omitzero"`
}

// DeviceRequest names a device.
type DeviceRequest struct {
	Device string `json:"device" doc:"Its name, id or fingerprint."`
}

// Device describes a person's machine.
type Device struct {
	ID          string    `json:"id"`
	Name        string    `json:"name"`
	Owner       string    `json:"owner"`
	Fingerprint string    `json:"fingerprint"`
	Platform    string    `json:"platform,omitzero"`
	EnrolledAt  time.Time `json:"enrolledAt"`
	Revoked     bool      `json:"revoked,omitzero"`
	Online      bool      `json:"online"`
	Pairings    []Pairing `json:"pairings"`
	// The rest is the device's own word, for its owner alone, while it is online.
	Switches     *DeviceSwitches `json:"switches,omitzero"`
	Boxes        []DeviceBox     `json:"boxes,omitempty" doc:"Those of the berth that runs on the device itself."`
	BoxesProblem string          `json:"boxesProblem,omitzero" doc:"Why it does not list them."`
}

// DeviceSwitches is what a device's owner allows. They are set on the device, and nowhere else.
type DeviceSwitches struct {
	AllowDirs   []string `json:"allowDirs"`
	DevCommands bool     `json:"devCommands"`
	ListBoxes   bool     `json:"listBoxes"`
	ManageBoxes bool     `json:"manageBoxes"`
}

// DeviceBox is a box on a device.
type DeviceBox struct {
	ID    string   `json:"id"`
	Name  string   `json:"name,omitzero"`
	State BoxState `json:"state"`
}

// Devices lists devices, by owner and name.
type Devices struct {
	Devices []Device `json:"devices"`
}

// DeviceCommandRequest gives a device one of the closed set of commands.
type DeviceCommandRequest struct {
	Device   string             `json:"id" doc:"The device's name, id or fingerprint."`
	Command  string             `json:"command"`
	Box      *string            `json:"sandboxId,omitzero" doc:"Without it, all of the device's pairings are meant."`
	Port     *int               `json:"port,omitzero"`
	Mode     events.PairingMode `json:"mode,omitzero" doc:"For sync-install: sync, the default, or mirror."`
	LocalDir *string            `json:"localDir,omitzero" doc:"For sync-install: an absolute folder on the device, or one that starts with ~."`
}

// DeviceReply is how a device command ended.
type DeviceReply struct {
	OK      bool   `json:"ok"`
	Refused bool   `json:"refused" doc:"The device declined, so trying again is useless."`
	Message string `json:"message"`
	Output  string `json:"output"`
}
