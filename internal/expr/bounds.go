package expr

import (
	"errors"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// CEL charges for a call only once it has returned, and the sequencer waits meanwhile. So no single call may be long: each
// value that a loop builds is paid for by its whole size, and what could build one for nothing is refused.

const (
	// maxCost is about as many operations, which take a few milliseconds.
	maxCost = 20_000
	// bytesPerCost lets an expression go over a command's whole output several times.
	bytesPerCost = 512
	maxText      = 1 << 20
)

type bySize struct{}

func (bySize) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	cost := uint64(1)
	switch _, joinsLists := result.(traits.Lister); {
	case function == overloads.Size || takesMember(function):
	case function == inOrder:
		if object, isSorted := args[0].(traits.Mapper); isSorted {
			cost += uint64(object.Size().(types.Int))
		}
	case function == operators.Add && joinsLists:
		weigh(args[1], &cost)
	default:
		for _, value := range append(slices.Clip(args), result) {
			weigh(value, &cost)
		}
	}
	return &cost
}

func weigh(value ref.Val, cost *uint64) {
	*cost++
	switch value := value.(type) {
	case types.String:
		*cost += uint64(len(value) / bytesPerCost)
	case types.Bytes:
		*cost += uint64(len(value) / bytesPerCost)
	case *types.Optional:
		if value.HasValue() {
			weigh(value.GetValue(), cost)
		}
	case traits.Iterable:
		for items := value.Iterator(); *cost <= maxCost && items.HasNext() == types.True; {
			item := items.Next()
			if object, ok := value.(traits.Mapper); ok {
				item = object.Get(item)
			}
			weigh(item, cost)
		}
	}
}

func checkBounded(tree *ast.AST) error {
	root := ast.NavigateAST(tree)
	if len(ast.MatchDescendants(root, ast.FunctionMatcher(overloads.Matches))) > 0 {
		return errors.New("matches is not offered; use contains, startsWith or endsWith")
	}
	for _, loop := range ast.MatchDescendants(root, ast.KindMatcher(ast.ComprehensionKind)) {
		for _, part := range loop.Children() {
			if c := loop.AsComprehension(); (part.ID() == c.IterRange().ID() || part.ID() == c.AccuInit().ID()) && copiesVariables(part) {
				return errors.New("a loop cannot go over a list or mapping that is written out with variables in it")
			}
		}
	}
	return nil
}

func copiesVariables(e ast.NavigableExpr) bool {
	switch e.Kind() {
	case ast.ComprehensionKind:
		return false // it is checked and paid for by itself
	case ast.ListKind, ast.MapKind:
		return len(ast.MatchDescendants(e, ast.KindMatcher(ast.IdentKind))) > 0
	}
	return slices.ContainsFunc(e.Children(), copiesVariables)
}

// functions has our own for text, which look at the size of a result before they make it.
func functions() []cel.EnvOption {
	text, texts, tooMuch := cel.StringType, cel.ListType(cel.StringType), types.NewErr("the result would be too large")
	method := func(name string, args []*cel.Type, result *cel.Type, call func(of []string, first ref.Val) any) cel.EnvOption {
		return cel.Function(name, cel.MemberOverload(name, args, result, cel.FunctionBinding(func(values ...ref.Val) ref.Val {
			of := make([]string, len(values))
			for i, value := range values {
				plain, _ := value.(types.String)
				of[i] = string(plain)
			}
			return types.DefaultTypeAdapter.NativeToValue(call(of, values[0]))
		})))
	}
	return []cel.EnvOption{
		method("trim", []*cel.Type{text}, text, func(of []string, _ ref.Val) any { return strings.TrimSpace(of[0]) }),
		method("split", []*cel.Type{text, text}, texts, func(of []string, _ ref.Val) any {
			if strings.Count(of[0], of[1]) > maxCost {
				return tooMuch
			}
			return strings.Split(of[0], of[1])
		}),
		method("replace", []*cel.Type{text, text, text}, text, func(of []string, _ ref.Val) any {
			if strings.Count(of[0], of[1])*len(of[2]) > maxText {
				return tooMuch
			}
			return strings.ReplaceAll(of[0], of[1], of[2])
		}),
		method("join", []*cel.Type{texts, text}, text, func(of []string, list ref.Val) any {
			var parts []string
			for items, size := list.(traits.Lister).Iterator(), 0; items.HasNext() == types.True; {
				part, isText := items.Next().(types.String)
				if !isText {
					return types.NewErr("join takes a list of texts")
				} else if size += len(part) + len(of[1]); size > maxText {
					return tooMuch
				}
				parts = append(parts, string(part))
			}
			return strings.Join(parts, of[1])
		}),
		cel.Function("fromJSON", cel.Overload("fromJSON", []*cel.Type{text}, cel.DynType, cel.UnaryBinding(func(encoded ref.Val) ref.Val {
			value, err := Decode([]byte(encoded.(types.String)))
			if err != nil {
				return types.NewErr("fromJSON was given text that is not JSON")
			}
			return types.DefaultTypeAdapter.NativeToValue(value)
		}))),
	}
}
