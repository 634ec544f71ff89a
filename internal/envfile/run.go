package envfile

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

// maxVariables is how many bytes the variables of an environment may have in all.
const maxVariables = 32 << 10

// Step is one command of a build.
type Step struct {
	Section string
	Line    int
	Args    []string
	Env     []string
	Dir     string
	// Reads says that its standard output is needed.
	Reads bool
}

// runner is the state that a Dockerfile's lines hand on.
type runner struct {
	do func(Step) (stdout []byte, _ error)
	at Step
	// values has what ENV lines have set, whose names are in set, and what has been read of the base's variables.
	values map[string]string
	set    map[string]bool
}

// Run gives each step to do, in a box of the base image, and returns the variables that the ENV lines have set. The steps
// follow from the composition and from what earlier ones have printed, so a build can be taken up again.
func (c Composition) Run(do func(Step) (stdout []byte, _ error)) (env []string, _ error) {
	r := runner{do: do, at: Step{Dir: "/"}, values: map[string]string{}, set: map[string]bool{}}
	for _, section := range c[1:] {
		instructions, err := Parse(section.Text)
		for i := 0; i < len(instructions) && err == nil; i++ {
			r.at.Section, r.at.Line = section.Name, instructions[i].Line
			err = r.follow(instructions[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return r.at.Env, nil
}

func (r *runner) run(reads bool, args ...string) ([]byte, error) {
	step := r.at
	step.Args, step.Reads = args, reads
	return r.do(step)
}

func (r *runner) follow(i Instruction) error {
	if i.Run != nil {
		_, err := r.run(false, i.Run...)
		return err
	} else if i.Workdir != nil {
		return r.enter(i.Workdir)
	}
	// Those of one line all see the values from before it.
	assigned := map[string]string{}
	for _, assignment := range i.Env {
		value, err := r.expand(assignment.Value)
		if err != nil {
			return err
		}
		assigned[assignment.Name] = value
	}
	for name, value := range assigned {
		r.values[name], r.set[name] = value, true
	}
	r.at.Env = nil
	for _, name := range slices.Sorted(maps.Keys(r.set)) {
		r.at.Env = append(r.at.Env, name+"="+r.values[name])
	}
	if len(strings.Join(r.at.Env, "")) > maxVariables {
		return r.tooLarge()
	}
	return nil
}

func (r *runner) enter(folder Word) error {
	dir, err := r.expand(folder)
	if err != nil {
		return err
	} else if !path.IsAbs(dir) {
		dir = path.Join(r.at.Dir, dir)
	}
	_, err = r.run(false, "/bin/sh", "-c", `command -p mkdir -p -- "$1"`, "sh", dir)
	r.at.Dir = dir
	return err
}

// expand asks the box for the variables that no ENV line has set.
func (r *runner) expand(word Word) (string, error) {
	for _, name := range word.Variables() {
		if _, known := r.values[name]; !known {
			value, err := r.run(true, "/bin/sh", "-c", `printf %s "${`+name+`-}"`)
			if err != nil {
				return "", err
			}
			r.values[name] = string(value)
		}
	}
	value, fits := word.Expand(r.values, maxVariables)
	if !fits {
		return "", r.tooLarge()
	}
	return value, nil
}

func (r *runner) tooLarge() error {
	return protocol.Errorf(protocol.CodeBuildFailed, "have a RUN line put the rest in a file", "at line %d of block %s, the variables come to more than %d KiB", r.at.Line, r.at.Section, maxVariables>>10)
}
