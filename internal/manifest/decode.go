// Package manifest reads and checks the kinds that people write: Agents,
// ToolServers, policies and channels. Admission and `holdpoint policy` share it.
package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
	"github.com/holdpoint/holdpoint/internal/display"
	"github.com/holdpoint/holdpoint/internal/policy"
	"github.com/holdpoint/holdpoint/internal/tools"
	"github.com/holdpoint/holdpoint/internal/workload"
)

// Object is an Agent, a ToolServer, a policy or an ApprovalChannel.
type Object = client.Object

// New gives an empty object of a kind, or nil for a kind that people do not write.
func New(kind string) Object {
	switch kind {
	case v1alpha1.KindAgent:
		return &v1alpha1.Agent{}
	case v1alpha1.KindToolServer:
		return &v1alpha1.ToolServer{}
	case v1alpha1.KindApprovalChannel:
		return &v1alpha1.ApprovalChannel{}
	case v1alpha1.KindApprovalPolicy:
		return &v1alpha1.ApprovalPolicy{}
	case v1alpha1.KindClusterApprovalPolicy:
		return &v1alpha1.ClusterApprovalPolicy{}
	}
	return nil
}

// Decode reads an object's JSON, and lists what is wrong with it. An unknown
// field is wrong: a misspelt `when` would make a rule match every call.
func Decode(kind string, raw []byte) (Object, field.ErrorList, error) {
	object := New(kind)
	unknown, err := strictjson.UnmarshalStrict(raw, object)
	if err != nil {
		return nil, nil, WrongType(err)
	}
	var problems field.ErrorList
	for _, err := range unknown {
		// A newer API server may add to metadata, which is its business.
		if fieldErr, ok := errors.AsType[strictjson.FieldError](err); ok && !strings.HasPrefix(fieldErr.FieldPath(), "metadata.managedFields") {
			problems = append(problems, unknownField(kind, fieldErr.FieldPath()))
		}
	}
	if len(problems) > 0 {
		return object, problems, nil
	}
	return object, check(object), nil
}

// WrongType puts a decoding error in a YAML author's words.
func WrongType(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := map[string]string{"slice": "a list", "struct": "a mapping", "map": "a mapping", "string": "text, in quotes if need be",
		"bool": "true or false"}[mismatch.Type.Kind().String()]
	if want == "" {
		want = "a whole number"
	}
	return fmt.Errorf("%s must be %s", embedded.ReplaceAllString(mismatch.Field, ""), want)
}

var (
	index = regexp.MustCompile(`\[\d+\]`)
	// embedded is the name of a Go struct in a field's path, where YAML has none.
	embedded = regexp.MustCompile(`\b[A-Z]\w*\.`)
)

func unknownField(kind, path string) *field.Error {
	parent := index.ReplaceAllString("."+path, "")
	parent = parent[:strings.LastIndex(parent, ".")]
	return field.Forbidden(field.NewPath(path), fmt.Sprintf(
		"unknown field; check its spelling and indentation against `kubectl explain %s%s --api-version=%s`",
		strings.ToLower(kind), parent, v1alpha1.GroupVersion))
}

func check(object Object) field.ErrorList {
	switch object := object.(type) {
	case *v1alpha1.Agent:
		problems := policy.CheckAgent(object)
		if object.Spec.Workload != nil {
			if _, err := workload.Template(object.Spec.Workload); errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) {
				problems = append(problems, field.Forbidden(field.NewPath("spec", "workload", "template"),
					"an amount of memory, CPU or storage is misspelt; write such as 64Mi, 2Gi or 500m"))
			} else if err != nil {
				problems = append(problems, field.Forbidden(field.NewPath("spec", "workload", "template"), display.Line(WrongType(err).Error())))
			}
		}
		return problems
	case *v1alpha1.ApprovalChannel:
		return policy.CheckChannel(object)
	case *v1alpha1.ApprovalPolicy:
		return policy.CheckPolicy(policy.Namespaced(object))
	case *v1alpha1.ClusterApprovalPolicy:
		return policy.CheckPolicy(policy.Clusterwide(object))
	case *v1alpha1.ToolServer:
		problems := policy.CheckToolServer(object)
		for i, tool := range tools.HTTPTools(object) {
			if err := tools.CheckTool(tool); err != nil {
				problems = append(problems, field.Invalid(field.NewPath("spec", "http", "tools").Index(i), tool.Name, err.Error()))
			}
		}
		return problems
	}
	return nil
}
