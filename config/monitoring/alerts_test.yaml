# For `promtool test rules`.
rule_files: [alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'leader_election_master_status{name="holdpoint-manager"}', values: "1 1 1 0x10"}
  - {series: 'holdpoint_calls_total{outcome="Unknown"}', values: "0 0 0 1x10"}
  promql_expr_test:
  - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 2m, exp_samples: []}
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 8m
    exp_samples:
    - {labels: '{alertname="HoldpointNoLeader"}', value: 1}
    - {labels: '{alertname="HoldpointCallOutcomeUnknown"}', value: 1}
