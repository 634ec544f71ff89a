package expr

import (
	"cmp"
	"fmt"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// CEL loops over a mapping in the order of Go's maps, which is another each time. So every loop gets its range through
// this function, whose name no expression can spell.
const inOrder = "@inOrder"

func inOrderFunction() cel.EnvOption {
	return cel.Function(inOrder, cel.Overload(inOrder, []*cel.Type{cel.DynType}, cel.DynType, cel.UnaryBinding(func(value ref.Val) ref.Val {
		if object, ok := value.(traits.Mapper); ok {
			return types.NewRefValList(types.DefaultTypeAdapter, sortedKeys(object))
		}
		return value
	})))
}

func orderLoops(tree *ast.AST) {
	factory, id := ast.NewExprFactory(), ast.MaxID(tree)
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() != ast.ComprehensionKind {
			return
		}
		id++
		loop := e.AsComprehension()
		e.SetKindCase(factory.NewComprehension(e.ID(), factory.NewCall(id, inOrder, loop.IterRange()),
			loop.IterVar(), loop.AccuVar(), loop.AccuInit(), loop.LoopCondition(), loop.LoopStep(), loop.Result()))
	}))
}

func sortedKeys(object traits.Mapper) (keys []ref.Val) {
	for all := object.Iterator(); all.HasNext() == types.True; {
		keys = append(keys, all.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		if order := cmp.Compare(a.Type().TypeName(), b.Type().TypeName()); order != 0 {
			return order
		} else if ordered, ok := a.(traits.Comparer); ok {
			order, _ := ordered.Compare(b).(types.Int)
			return int(order)
		}
		return cmp.Compare(fmt.Sprint(a.Value()), fmt.Sprint(b.Value()))
	})
	return keys
}
