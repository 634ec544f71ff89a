// Package expr evaluates the expressions of workflows, which are CEL with a bound on their cost.
//
//	value, err := expr.Render("v${{ inputs.n + 1 }}", scope)
//
// It is pure: the same text and scope always give the same value, which is one that JSON can hold.
package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"
)

const (
	maxSource = 2048
	maxDepth  = 32
	maxCached = 4096
)

// Variables are all that an expression can name. Each place in a workflow offers some of them.
var Variables = []string{"inputs", "steps", "matrix", "run", "event", "stdout", "exitCode"}

// Scope gives a variable's value. For steps it is told which are named, or nil if any may be meant.
type Scope func(variable string, members []string) (any, error)

// Use is a variable that an expression names, with the member that it takes of it if that is spelt out.
// Field and Key are the two members after that, as in steps.build.outputs.version.
type Use struct{ Variable, Member, Field, Key string }

type program struct {
	cel.Program
	uses []Use
	// gives is the type of its value, which is dynamic if that depends on a variable.
	gives *cel.Type
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := append(functions(), inOrderFunction(), cel.ParserExpressionSizeLimit(maxSource), cel.ParserRecursionLimit(maxDepth), cel.CrossTypeNumericComparisons(true), cel.OptionalTypes())
	for _, name := range Variables {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	return cel.NewEnv(options...)
})

var cache struct {
	sync.Mutex
	programs map[string]*program
}

func compile(source string) (*program, error) {
	cache.Lock()
	known := cache.programs[source]
	cache.Unlock()
	if known != nil {
		return known, nil
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		message, _, _ := strings.Cut(issues.Errors()[0].Message, " (in container")
		if strings.Contains(message, "input '<EOF>'") {
			message = "it ends too soon"
		} else if len(message) > 80 {
			message, _, _ = strings.Cut(message, " expecting {") // the names of the grammar's tokens
		}
		return nil, fmt.Errorf("%.80q is no valid expression: %.200s", source, strings.TrimPrefix(message, "Syntax error: "))
	}
	if err := checkBounded(checked.NativeRep()); err != nil {
		return nil, fmt.Errorf("in %.80q, %w", source, err)
	}
	compiled := &program{uses: usesIn(checked.NativeRep()), gives: checked.OutputType()}
	orderLoops(checked.NativeRep())
	if compiled.Program, err = env.Program(checked, cel.CostLimit(maxCost), cel.CostTracking(bySize{})); err != nil {
		return nil, err
	}
	cache.Lock()
	defer cache.Unlock()
	if cache.programs == nil || len(cache.programs) >= maxCached {
		cache.programs = map[string]*program{}
	}
	cache.programs[source] = compiled
	return compiled, nil
}

func usesIn(tree *ast.AST) (uses []Use) {
	for _, name := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.IdentKind)) {
		use := Use{Variable: name.AsIdent()}
		if !isVariable(use.Variable) {
			continue
		}
		for _, member := range []*string{&use.Member, &use.Field, &use.Key} {
			if name, *member = memberOf(name); *member == "" {
				break
			}
		}
		uses = append(uses, use)
	}
	return uses
}

// memberOf returns the member that is taken of a value, if that is spelt out, and the expression that takes it.
func memberOf(value ast.NavigableExpr) (parent ast.NavigableExpr, member string) {
	parent, has := value.Parent()
	if has && parent.Kind() == ast.SelectKind {
		member = parent.AsSelect().FieldName()
	} else if has && parent.Kind() == ast.CallKind && takesMember(parent.AsCall().FunctionName()) {
		if key := parent.AsCall().Args()[1]; key.Kind() == ast.LiteralKind {
			member, _ = key.AsLiteral().Value().(string)
		}
	}
	return parent, member
}

func takesMember(function string) bool {
	return function == operators.Index || function == operators.OptIndex || function == operators.OptSelect
}

func isVariable(name string) bool { return slices.Contains(Variables, name) }

// activation asks the scope only for what is used, and only once.
type activation struct {
	scope  Scope
	uses   []Use
	values map[string]any
}

func (a *activation) Parent() interpreter.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	if value, known := a.values[name]; known || !isVariable(name) {
		return value, known
	}
	var members []string
	for _, use := range a.uses {
		if use.Variable == name && use.Member == "" {
			members = nil
			break
		} else if use.Variable == name {
			members = append(members, use.Member)
		}
	}
	value, err := a.scope(name, members)
	if err != nil {
		value = types.WrapErr(err)
	}
	a.values[name] = value
	return value, true
}

func evaluate(source string, scope Scope) (any, error) {
	compiled, err := compile(source)
	if err != nil {
		return nil, err
	}
	result, _, err := compiled.Eval(&activation{scope, compiled.uses, map[string]any{}})
	var value any
	if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && cancelled.Cause == interpreter.CostLimitExceeded {
		err = errors.New("it takes too much work")
	} else if err == nil {
		room := maxValues
		value, err = native(result, 0, &room)
	}
	if err != nil {
		return nil, fmt.Errorf("%.80q cannot be evaluated: %.200s", strings.TrimSpace(source), err.Error())
	}
	return value, nil
}
