// Package workload is the Job that runs an agent's own program, and what that Job's state means for its run.
package workload

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/holdpoint/holdpoint/api/v1alpha1"
)

const (
	// Audience is whom a pod's token is for. The API server takes no such token.
	Audience = "holdpoint.dev"
	// AnnotationRun on a Job and its pods holds the name of their run.
	AnnotationRun = "holdpoint.dev/run"
	// longestInput is within the 128 KiB that Linux allows one variable.
	longestInput = 100 << 10

	tokenVolume, tokenFolder = "holdpoint-token", "/var/run/secrets/holdpoint.dev" //nolint:gosec // names
)

// Template reads a workload's pod template. A field that a pod does not have is an error.
func Template(workload *v1alpha1.Workload) (corev1.PodTemplateSpec, error) {
	var template corev1.PodTemplateSpec
	unknown, err := strictjson.UnmarshalStrict(workload.Template.Raw, &template)
	switch spec := template.Spec; {
	case err != nil || len(unknown) > 0:
		return template, errors.Join(append(unknown, err)...)
	case len(spec.Containers) == 0:
		return template, errors.New("spec.containers is empty; give the agent's container first")
	case spec.RestartPolicy != "" && spec.RestartPolicy != corev1.RestartPolicyNever:
		return template, errors.New("a run fails when its program does; leave spec.restartPolicy out")
	}
	return template, nil
}

// Secrets names those that a template would read.
func Secrets(template corev1.PodTemplateSpec) (names []string) {
	for _, container := range slices.Concat(template.Spec.InitContainers, template.Spec.Containers) {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				names = append(names, from.SecretKeyRef.Name)
			}
		}
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				names = append(names, from.SecretRef.Name)
			}
		}
	}
	for _, volume := range template.Spec.Volumes {
		if volume.Secret != nil {
			names = append(names, volume.Secret.SecretName)
		}
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	}
	return names
}

// Job gives a run's Job, whose pod reaches the manager at url.
func Job(workload *v1alpha1.Workload, run *v1alpha1.AgentRun, name, url string) (*batchv1.Job, error) {
	template, err := Template(workload)
	if err != nil {
		return nil, fmt.Errorf("the Agent's spec.workload.template is wrong: %w", err)
	}
	if len(run.Spec.Input) > longestInput || strings.Contains(run.Spec.Input, "\x00") {
		return nil, errors.New("a workload gets its input in a variable, which takes 100 KiB and no NUL; let it read the rest through a tool")
	}
	meta := metav1.ObjectMeta{
		Namespace: run.Namespace, Name: name, OwnerReferences: []metav1.OwnerReference{run.Ref().Owner()},
		Labels: map[string]string{v1alpha1.LabelRunUID: string(run.UID)}, Annotations: map[string]string{AnnotationRun: run.Name},
	}
	template.Labels, template.Annotations = merged(template.Labels, meta.Labels), merged(template.Annotations, meta.Annotations)
	spec := &template.Spec
	spec.RestartPolicy, spec.AutomountServiceAccountToken = corev1.RestartPolicyNever, cmp.Or(spec.AutomountServiceAccountToken, new(false))
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: tokenVolume, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Audience: Audience, Path: "token"}}},
	}}})
	agent := &spec.Containers[0]
	agent.Env = append(environment(run, url), agent.Env...)
	agent.VolumeMounts = append(agent.VolumeMounts, corev1.VolumeMount{Name: tokenVolume, MountPath: tokenFolder, ReadOnly: true})
	agent.TerminationMessagePolicy = cmp.Or(agent.TerminationMessagePolicy, corev1.TerminationMessageFallbackToLogsOnError)
	return &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{
		// The Job replaces a pod that was taken away. One whose program has failed, the manager stops it from replacing.
		Template: template, PodReplacementPolicy: new(batchv1.Failed),
		PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action:          batchv1.PodFailurePolicyActionIgnore,
			OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		}}},
	}}, nil
}

func merged(theirs, ours map[string]string) map[string]string {
	all := maps.Collect(maps.All(theirs))
	maps.Copy(all, ours)
	return all
}

func environment(run *v1alpha1.AgentRun, url string) (variables []corev1.EnvVar) {
	facts, _ := json.Marshal(merged(run.Spec.Context, nil)) // strings
	url = strings.TrimSuffix(url, "/")
	for _, pair := range [][2]string{
		{"URL", url}, {"MCP_URL", url + "/mcp/" + run.Namespace + "/" + run.Spec.AgentRef.Name}, {"TOKEN_FILE", tokenFolder + "/token"},
		{"NAMESPACE", run.Namespace}, {"AGENT", run.Spec.AgentRef.Name}, {"RUN", run.Name}, {"CONTEXT", string(facts)}, {"INPUT", run.Spec.Input},
	} {
		// Or the kubelet would put the value of a variable, which may come from a Secret, in place of $(NAME).
		variables = append(variables, corev1.EnvVar{Name: "HOLDPOINT_" + pair[0], Value: strings.ReplaceAll(pair[1], "$", "$$")})
	}
	return variables
}
