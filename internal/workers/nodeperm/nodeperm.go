// Package nodeperm makes a variant of the local provider, in whose boxes Node.js runs under its permission model.
package nodeperm

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// ID is the name that users choose this provider by.
	ID = "node-permission"

	variable   = "NODE_OPTIONS"
	probeLimit = time.Minute
	listFlags  = `[...process.allowedNodeEnvironmentFlags].join(" ")`
	isConfined = `process.permission.has("fs.read", "/workspace/x") && !process.permission.has("fs.write", "/etc/x")`
)

var (
	readable = []string{"/usr", "/opt", "/etc"}
	writable = []string{"/workspace", "/tmp", "/root", "/home/user"}
)

// Variant implements local.Variant.
type Variant struct{}

// ID returns ID.
func (Variant) ID() string { return ID }

// config is what a manifest can loosen.
type config struct {
	AllowChildProcess, AllowWorker, AllowAddons bool
}

// Prepare asks the box's Node.js for its flags, whose names differ between releases, and returns the options that were
// seen to confine it.
func (Variant) Prepare(ctx context.Context, box provider.Box, boot string, spec provider.Spec) (string, error) {
	probe := provider.Command{Boot: boot, Timeout: probeLimit}
	for _, mount := range spec.Mounts {
		probe.Path = append(probe.Path, path.Join(mount.At, "bin")) // where --tool puts one
	}
	flags, err := evaluate(ctx, box, probe, listFlags)
	if err != nil {
		return "", err
	}
	options, err := optionsFor(spec, strings.Fields(flags))
	if err != nil {
		return "", err
	}
	probe.Env = []string{variable + "=" + options}
	if answer, err := evaluate(ctx, box, probe, isConfined); err != nil {
		return "", err
	} else if answer != "true" {
		return "", errNoModel()
	}
	return options, nil
}

// Adjust puts the options in front of those that the command brings.
func (Variant) Adjust(options string, command *provider.Command) {
	for _, entry := range slices.Backward(command.Env) {
		if own, found := strings.CutPrefix(entry, variable+"="); found {
			options += " " + own
			break
		}
	}
	command.Env = append(slices.Clip(command.Env), variable+"="+options)
}

func errNoModel() error {
	return protocol.Errorf(protocol.CodeCannotEnforce, "give it Node.js 20.7 or later: in the host's system folders, by --tool node, or in its image",
		"the box has no Node.js that runs under a permission model")
}

func evaluate(ctx context.Context, box provider.Box, probe provider.Command, expression string) (string, error) {
	probe.ID, probe.Args = "probe"+strings.ToLower(rand.Text()), []string{"node", "-p", expression}
	if err := box.Start(ctx, probe); err != nil {
		return "", err
	}
	result, err := box.Wait(ctx, probe.ID)
	if err == nil {
		err = box.Forget(ctx, probe.ID)
	}
	if err == nil && (result.NotStarted != nil || result.ExitCode != 0 || result.Signal != 0) {
		err = errNoModel()
	}
	return strings.TrimSpace(string(result.Stdout.Head)), err
}

func optionsFor(spec provider.Spec, known []string) (string, error) {
	var asked config
	if len(spec.Config) > 0 && json.Unmarshal(spec.Config, &asked) != nil {
		return "", protocol.Invalid("config", "write true or false", "allowChildProcess, allowWorker and allowAddons are switches")
	}
	options := []string{"--permission"}
	if !slices.Contains(known, options[0]) {
		options[0] = "--experimental-permission"
	}
	for _, flag := range []struct {
		name   string
		wanted bool
	}{
		{"--allow-child-process", asked.AllowChildProcess}, {"--allow-worker", asked.AllowWorker}, {"--allow-addons", asked.AllowAddons},
		{"--allow-net", slices.Contains(known, "--allow-net")}, // which the box's own rules govern
	} {
		if flag.wanted {
			options = append(options, flag.name)
		}
	}
	for _, option := range options {
		if !slices.Contains(known, option) {
			return "", errNoModel()
		}
	}

	read, write := slices.Concat(readable, writable), slices.Clone(writable)
	for _, mount := range spec.Mounts {
		if mount.Host == "" {
			continue
		} else if strings.ContainsAny(mount.At, "*,") {
			return "", protocol.Errorf(protocol.CodeCannotEnforce, "mount it at another path", "Node.js reads a star or a comma in %.100q as a pattern or a list", mount.At)
		}
		if read = append(read, mount.At); !mount.ReadOnly {
			write = append(write, mount.At)
		}
	}
	return strings.Join(slices.Concat(options, grants("--allow-fs-read", read), grants("--allow-fs-write", write)), " "), nil
}

// grants leaves out the paths that lie in others, on which some releases of Node.js abort.
func grants(flag string, paths []string) (options []string) {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	slices.Sort(paths)
	paths = slices.Compact(paths)
	for _, granted := range paths {
		if !slices.ContainsFunc(paths, func(other string) bool { return strings.HasPrefix(granted, other+"/") }) {
			options = append(options, flag+`="`+quote.Replace(granted)+`"`)
		}
	}
	return options
}
