package events

import "time"

var deviceTypes = []func() Payload{
	of[DeviceInvited], of[DeviceEnrolled], of[DevicePaired], of[DeviceRevoked], of[DeviceCommandRequested], of[DeviceCommandFinished],
}

// ReasonOwnerRevoked says that the token of a device's owner was revoked.
const ReasonOwnerRevoked Reason = "owner_revoked"

// DeviceInvited lets one machine enrol as a device of the actor's. The subject is "device/" and the id that it will have.
type DeviceInvited struct {
	Hash      string    `json:"hash"` // the SHA-256 of the join token, in hex
	ExpiresAt time.Time `json:"expiresAt"`
}

// DeviceEnrolled uses an invitation up. From here on, the device acts as its owner's name, a slash and its own.
type DeviceEnrolled struct {
	Name        string `json:"name"`
	Fingerprint string `json:"fingerprint"` // the SHA-256 of the device's key, in hex
	Platform    string `json:"platform,omitzero"`
}

// DevicePaired tells those who follow a device of a pairing that has started, whose events have a subject of their own.
type DevicePaired struct {
	Pairing string `json:"pairing"`
}

// DeviceRevoked ends a device's key, or an invitation that was not used.
type DeviceRevoked struct {
	Reason Reason `json:"reason"`
}

// DeviceCommandRequested gives a device, which has just answered, one of the closed set of commands. The subject is
// "command/" and the command's id.
type DeviceCommandRequested struct {
	Device  string `json:"device"`
	Command string `json:"command"`
	Port    int    `json:"port,omitzero"`
	// Install is the pairing that sync-install asks for, before the device has made its folder absolute.
	Install  *PairingSetup `json:"install,omitzero"`
	Deadline time.Time     `json:"deadline"`
}

// DeviceCommandFinished is the device's reply, or says that none came.
type DeviceCommandFinished struct {
	OK      bool    `json:"ok"`
	Refused bool    `json:"refused,omitzero"` // the device declined, so trying again is useless
	Message string  `json:"message"`
	Output  *Sealed `json:"output,omitzero"`
}

// EventType returns "device.invited".
func (*DeviceInvited) EventType() string { return "device.invited" }

// EventType returns "device.enrolled".
func (*DeviceEnrolled) EventType() string { return "device.enrolled" }

// EventType returns "device.paired".
func (*DevicePaired) EventType() string { return "device.paired" }

// EventType returns "device.revoked".
func (*DeviceRevoked) EventType() string { return "device.revoked" }

// EventType returns "device.command_requested".
func (*DeviceCommandRequested) EventType() string { return "device.command_requested" }

// EventType returns "device.command_finished".
func (*DeviceCommandFinished) EventType() string { return "device.command_finished" }
