package winbox

import (
	"encoding/xml"

	"github.com/berthworks/berth/internal/workers/winbox/winguest"
)

// configuration is a .wsb file. It names every switch, since several are on by default.
type configuration struct {
	XMLName              xml.Name  `xml:"Configuration"`
	MemoryInMB           int64     `xml:",omitempty"`
	VGPU                 toggle    `xml:"vGPU"`
	Networking           toggle    `xml:"Networking"`
	ClipboardRedirection toggle    `xml:"ClipboardRedirection"`
	AudioInput           toggle    `xml:"AudioInput"`
	VideoInput           toggle    `xml:"VideoInput"`
	PrinterRedirection   toggle    `xml:"PrinterRedirection"`
	ProtectedClient      toggle    `xml:"ProtectedClient"`
	MappedFolders        []mapping `xml:"MappedFolders>MappedFolder"`
	LogonCommand         string    `xml:"LogonCommand>Command"`
}

type mapping struct {
	HostFolder, SandboxFolder string
	ReadOnly                  bool
}

type toggle bool

func (t toggle) MarshalText() ([]byte, error) {
	if t {
		return []byte("Enable"), nil
	}
	return []byte("Disable"), nil
}

func (c configuration) text() ([]byte, error) {
	c.LogonCommand = winguest.LogonCommand
	return xml.Marshal(c)
}
