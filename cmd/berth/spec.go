package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/manifest"
	"github.com/berthworks/berth/internal/yamldoc"
)

// specVerdict is the answer of spec check.
type specVerdict struct {
	Valid       bool               `json:"valid"`
	FrontMatter *manifest.Spec     `json:"frontMatter"`
	Errors      []protocol.Problem `json:"errors"`
	Warnings    []protocol.Problem `json:"warnings"`
	Body        string             `json:"body"`
}

func (a *app) specCommand() *cobra.Command {
	spec := &cobra.Command{
		Use:     "spec",
		Short:   "Check and register SANDBOX.md manifests",
		Example: "  berth spec check SANDBOX.md\n  berth spec add SANDBOX.md",
		Args:    takes(0, 0),
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	spec.AddCommand(&cobra.Command{
		Use:   "check FILE",
		Short: "List all that is wrong with a manifest",
		Long: `List all that is wrong with a manifest, each with its line and field.

FILE may also be a folder with a SANDBOX.md, or a registered @owner/slug. Only such an id needs a server.`,
		Example: "  berth spec check SANDBOX.md",
		Args:    takes(1, 1),
		RunE:    standalone(func(ctx context.Context, args []string) error { return a.checkSpec(ctx, args[0]) }),
	}, &cobra.Command{
		Use:     "add FILE",
		Short:   "Register a manifest under its id, in the place of any other with that id",
		Example: "  berth spec add SANDBOX.md\n  berth run -f @acme/ci -- make test",
		Args:    takes(1, 1),
		RunE:    standalone(func(ctx context.Context, args []string) error { return a.addSpec(ctx, args[0]) }),
	}, &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of a manifest's front matter",
		Example: "  berth spec schema > sandbox.schema.json",
		Args:    takes(0, 0), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: standalone(func(context.Context, []string) error { return a.out.encode(manifest.Schema(), "  ") }),
	})
	return spec
}

// readSpec reaches for a server only if the manifest refers to a registered id.
func (a *app) readSpec(ctx context.Context, file string) (manifest.Loaded, error) {
	return manifest.Load(file, func(id string) (protocol.Spec, error) {
		c, err := a.newClient()
		if err != nil {
			return protocol.Spec{}, err
		}
		defer c.Close()
		return c.Spec(ctx, id)
	})
}

// readWholeSpec returns a manifest as a server takes it, and lists its problems.
func (a *app) readWholeSpec(ctx context.Context, file string) (manifest.Loaded, error) {
	loaded, err := a.readSpec(ctx, file)
	if err == nil {
		loaded.Spec, err = loaded.WithPolicyFiles()
	}
	a.listFindings(file, loaded.Warnings, err)
	return loaded, err
}

func (a *app) checkSpec(ctx context.Context, file string) error {
	loaded, err := a.readSpec(ctx, file)
	// The manifest itself is valid, and the file may be there by the time of a boot.
	if _, unread := loaded.WithPolicyFiles(); unread != nil {
		failure := coded(unread)
		loaded.Warnings = append(append(loaded.Warnings, protocol.Problem{Field: "policy.file", Message: "a boot would fail: " + failure.Message}), failure.Problems...)
	}
	verdict := specVerdict{Valid: err == nil, Errors: []protocol.Problem{}, Warnings: append([]protocol.Problem{}, loaded.Warnings...), Body: loaded.Body}
	if err == nil {
		verdict.FrontMatter = &loaded.Spec
	} else if verdict.Errors = coded(err).Problems; len(verdict.Errors) == 0 {
		return err // no manifest was read
	}
	a.listFindings(file, loaded.Warnings, err)
	return errors.Join(err, a.answer(verdict, func() error {
		if err != nil {
			return nil
		}
		return a.out.linef("%s is valid", file)
	}))
}

// listProblems tells people of those in a file, a line each. With --json the errors are in the failure.
func (a *app) listProblems(file, label string, problems []protocol.Problem) {
	for _, p := range problems {
		if p.Message = label + p.Message; !a.json {
			_ = a.err.linef("%s", yamldoc.Describe(file, p)) // there is nowhere left to complain
		}
	}
}

// listFindings lists the warnings about a file, and the problems for which it was refused.
func (a *app) listFindings(file string, warnings []protocol.Problem, refusal error) {
	if a.listProblems(file, "warning: ", warnings); refusal != nil {
		a.listProblems(file, "", coded(refusal).Problems)
	}
}

func (a *app) addSpec(ctx context.Context, file string) error {
	loaded, err := a.readWholeSpec(ctx, file)
	if err != nil {
		return err
	}
	if loaded.Spec.ID == "" {
		failure := protocol.Errorf(protocol.CodeManifestInvalid, `add a line such as id: "@owner/slug"`, "%s has no id to be registered under", file)
		failure.Problems = []protocol.Problem{{Field: "id", Line: 1, Message: "is missing"}}
		return failure
	}
	front, err := loaded.Spec.MarshalJSON()
	if err != nil {
		return err
	}
	c, err := a.newClient()
	if err != nil {
		return err
	}
	defer c.Close()
	added, err := c.AddSpec(a.keyed(ctx, ""), protocol.AddSpecRequest{FrontMatter: front, Dir: loaded.Dir})
	if err != nil {
		return err
	}
	return a.answer(added, func() error { return a.out.linef("%s", added.ID) })
}
