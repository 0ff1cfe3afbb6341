package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// While the webhooks are absent, anyone who may write a request's status can store any status that fits the schema.
// Every reader decodes a status here, so none has to allow for a resolution with no time, or a verdict with no vote.

// UnmarshalJSON reads a damaged status as Cancelled.
func (s *ToolApprovalStatus) UnmarshalJSON(data []byte) error {
	type plain ToolApprovalStatus
	if err := json.Unmarshal(data, (*plain)(s)); err != nil {
		return err
	}
	decided := s.Phase == RequestApproved || s.Phase == RequestRejected
	s.cancelIfDamaged(s.Phase == RequestAnswered || (decided && len(s.Decisions) == 0))
	if execution := s.Execution; execution != nil {
		if execution.Finished() && execution.FinishedAt == nil {
			execution.FinishedAt = unknownTime()
		}
		if !execution.Finished() && execution.Deadline == nil {
			execution.Deadline = unknownTime()
		}
	}
	return nil
}

// UnmarshalJSON reads a damaged status as Cancelled.
func (s *ToolQuestionStatus) UnmarshalJSON(data []byte) error {
	type plain ToolQuestionStatus
	if err := json.Unmarshal(data, (*plain)(s)); err != nil {
		return err
	}
	answered := s.Phase == RequestAnswered
	s.cancelIfDamaged(s.Phase == RequestApproved || s.Phase == RequestRejected || (answered && (s.AnsweredBy == nil || len(s.Answers) == 0)))
	return nil
}

func (s *RequestStatus) cancelIfDamaged(lacksVerdict bool) {
	resolved := s.Phase != "" && s.Phase != RequestPending
	s.Damaged = lacksVerdict || (resolved && s.ResolvedAt == nil)
	if !s.Damaged {
		return
	}
	s.Phase = RequestCancelled
	s.Message = "its phase was set by hand, and not by a decision"
	if s.ResolvedAt == nil {
		s.ResolvedAt = unknownTime()
	}
}

func unknownTime() *metav1.Time { return new(metav1.NewTime(time.Unix(0, 0))) }
