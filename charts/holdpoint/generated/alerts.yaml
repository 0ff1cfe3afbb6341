groups:
- name: holdpoint
  rules:
  - alert: HoldpointNoLeader
    expr: absent(leader_election_master_status{name="holdpoint-manager"} == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No Holdpoint manager leads, so no run goes on and no request expires.
      description: Run `holdpoint doctor`, and read the logs of the pods in holdpoint-system.
  - alert: HoldpointCallOutcomeUnknown
    expr: sum(increase(holdpoint_calls_total{outcome="Unknown"}[30m])) > 0
    labels: {severity: warning}
    annotations:
      summary: A tool call may or may not have taken effect.
      description: Find it with `holdpoint audit -A --since 1h` or in the manager's audit lines, and check at the tool.
  - alert: HoldpointRequestWaitingLong
    expr: max by (namespace) (holdpoint_oldest_pending_seconds) > 3600
    labels: {severity: warning}
    annotations:
      summary: A request in {{ $labels.namespace }} has waited for over an hour.
      description: Run `holdpoint list --all -n {{ $labels.namespace }}` to see whom it waits for.
  - alert: HoldpointChannelFailing
    expr: sum by (channel) (increase(holdpoint_channel_failures_total[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: People are not being told through channel {{ $labels.channel }}.
      description: Run `kubectl get approvalchannel {{ $labels.channel }}` for the cause.
  - alert: HoldpointAdmissionFailing
    expr: sum(increase(holdpoint_admission_refusals_total{code="500"}[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Decisions are being refused because a check cannot be made.
      description: Check that the managers can reach the API server.
  - alert: HoldpointManyStoredObjects
    expr: sum(max by (kind) (holdpoint_stored_objects)) > 100000
    labels: {severity: warning}
    annotations:
      summary: Holdpoint's objects are weighing on etcd and the API server.
      description: Set a retention, or a shorter one.
