package policy

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/checker"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
)

const (
	// An expression is refused if, with every list and string of assumedSize,
	// it could cost more than admissionCost. That allows two nested loops, not three.
	assumedSize   = 256
	admissionCost = 10_000_000
	// An evaluation that costs more than runtimeCost fails.
	runtimeCost = 1_000_000
)

type celTool struct {
	Name   string            `cel:"name"`
	Server string            `cel:"server"`
	Effect string            `cel:"effect"`
	Labels map[string]string `cel:"labels"`
}

type celObject struct {
	Name      string            `cel:"name"`
	Namespace string            `cel:"namespace"`
	Labels    map[string]string `cel:"labels"`
}

type celUser struct {
	Username string   `cel:"username"`
	Groups   []string `cel:"groups"`
}

// variables are what an expression can read.
type variables struct {
	args       ref.Val
	tool       celTool
	agent, run celObject
	requester  celUser
	context    map[string]string
	// redaction is nil unless the call has an argument that rules redact.
	redaction *redaction
}

func (v *variables) Parent() interpreter.Activation { return nil }

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "args":
		return v.args, true
	case "tool":
		return &v.tool, true
	case "agent":
		return &v.agent, true
	case "run":
		return &v.run, true
	case "requester":
		return &v.requester, true
	case "context":
		return v.context, true
	}
	return nil, false
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		ext.Strings(), ext.Sets(), ext.Lists(), ext.Math(), ext.Bindings(), ext.Encoders(),
		ext.NativeTypes(ext.ParseStructTags(true),
			reflect.TypeFor[celTool](), reflect.TypeFor[celObject](), reflect.TypeFor[celUser]()),
		cel.Variable("args", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("tool", cel.ObjectType("policy.celTool")),
		cel.Variable("agent", cel.ObjectType("policy.celObject")),
		cel.Variable("run", cel.ObjectType("policy.celObject")),
		cel.Variable("requester", cel.ObjectType("policy.celUser")),
		cel.Variable("context", cel.MapType(cel.StringType, cel.StringType)),
		cel.Function("yaml",
			cel.Overload("yaml_string", []*cel.Type{cel.StringType}, cel.DynType, cel.UnaryBinding(celYAML))),
		cel.Function("yamlDocs",
			cel.Overload("yamlDocs_string", []*cel.Type{cel.StringType}, cel.ListType(cel.DynType), cel.UnaryBinding(celYAMLDocs))),
	)
})

// expression is compiled CEL that gives a T.
type expression[T bool | string] struct{ program cel.Program }

// compileExpression gives nil for empty source.
func compileExpression[T bool | string](source string) (*expression[T], error) {
	if source == "" {
		return nil, nil //nolint:nilnil // an absent expression
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("bad CEL at line %d, column %d: %s; it can read args, tool, agent, run, requester and context",
			first.Location.Line(), first.Location.Column()+1, strings.TrimSuffix(first.Message, " (in container '')"))
	}
	want := reflect.TypeFor[T]().Name()
	if got := ast.OutputType(); got.String() != want && !got.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the expression gives %s and must give %s", got, want)
	}
	if cost, err := env.EstimateCost(ast, sizeAssumption{}); err != nil || cost.Max > admissionCost {
		return nil, errors.New("the expression could cost too much to evaluate; nest fewer loops")
	}
	program, err := env.Program(ast, cel.CostLimit(runtimeCost))
	if err != nil {
		return nil, err
	}
	return &expression[T]{program}, nil
}

func (e *expression[T]) eval(vars *variables) (T, error) {
	var zero T
	value, _, err := e.program.Eval(vars)
	if err != nil {
		if strings.HasPrefix(err.Error(), "no such overload") {
			err = errors.New("an argument has a type that the expression does not expect")
		}
		return zero, err
	}
	result, ok := value.Value().(T)
	if !ok {
		return zero, fmt.Errorf("it gave %s and not %T", value.Type().TypeName(), zero)
	}
	return result, nil
}

type sizeAssumption struct{}

func (sizeAssumption) EstimateSize(checker.AstNode) *checker.SizeEstimate {
	return &checker.SizeEstimate{Max: assumedSize}
}

func (sizeAssumption) EstimateCallCost(string, string, *checker.AstNode, []checker.AstNode) *checker.CallEstimate {
	return nil
}
