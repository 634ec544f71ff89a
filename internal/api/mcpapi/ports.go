package mcpapi

import (
	"context"

	"github.com/berthworks/berth/events/protocol"
)

// A box's token exposes nothing, since the port's token would outlast it.
func addPortTools(t toolbox) {
	offer(t, about{"sandbox_expose_port", "Expose a port", adds, oneBox,
		"Get a private URL for a program that speaks HTTP on a port of the box, also on its loopback. Give browserUrl to the person. " +
			"Start the program with sandbox_exec in the background. Only a person can make a port public."}, (*agent).expose)
	offer(t, about{"sandbox_list_ports", "List ports", reads, boxToken, "List a box's exposed ports."}, (*agent).listPorts)
	offer(t, about{"sandbox_close_port", "Close a port", destroys, oneBox,
		"End all URLs of an exposed port and cut their connections. The program goes on running."}, (*agent).closePort)
}

type portInput struct {
	target
	Port int `json:"port" jsonschema:"The one that the program listens on in the box."`
}

type exposure struct {
	BrowserURL string            `json:"browserUrl" jsonschema:"For a person to open. It holds a token, which is given only this once."`
	URL        string            `json:"url" jsonschema:"For programs outside the box, which must send the headers."`
	Headers    map[string]string `json:"headers"`
}

type portList struct {
	Ports []port `json:"ports"`
}

type port struct {
	Port   int    `json:"port"`
	Public bool   `json:"public"`
	URL    string `json:"url"`
}

func portsOf(all protocol.Ports, err error) (list portList, _ error) {
	for _, each := range all.Ports {
		list.Ports = append(list.Ports, port{each.Port, each.Public, each.URL})
	}
	return list, err
}

func (a *agent) expose(ctx context.Context, in portInput) (exposure, error) {
	box, err := a.enter(ctx, in.Box)
	if err != nil {
		return exposure{}, err
	}
	exposed, err := a.service.Expose(ctx, a.caller, protocol.ExposeRequest{Box: box.ID, Port: in.Port})
	return exposure{exposed.BrowserURL, exposed.URL, exposed.Headers}, err
}

func (a *agent) listPorts(ctx context.Context, in target) (portList, error) {
	box, err := a.reach(ctx, in.Box)
	if err != nil {
		return portList{}, err
	}
	return portsOf(a.service.ListPorts(ctx, a.caller, protocol.BoxRequest{Box: box.ID}))
}

func (a *agent) closePort(ctx context.Context, in portInput) (portList, error) {
	box, err := a.reach(ctx, in.Box)
	if err != nil {
		return portList{}, err
	}
	return portsOf(a.service.ClosePort(ctx, a.caller, protocol.ClosePortRequest{Box: box.ID, Port: in.Port}))
}
