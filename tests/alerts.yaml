# For `promtool test rules`.
rule_files: [../examples/alerts.yaml]
tests:
  - name: nothing fires for an idle leader, and its absence does
    interval: 1m
    input_series:
      - {series: 'helm_job_leader{pod="a"}', values: 1x60 0x60}
      - {series: 'helm_job_queue_depth{pod="a",class="change"}', values: 0x60}
      - {series: 'helm_job_contested_namespaces{pod="a"}', values: 0x60}
      - {series: 'helm_job_reconcile_errors_total{pod="a"}', values: 3x120}
      - {series: 'helm_job_run_duration_seconds_count{pod="a",outcome="Failed",reason="Timeout"}', values: 50x29 stale 50x90}
    promql_expr_test:
      - {eval_time: 10m, expr: ALERTS, exp_samples: []}
      - {eval_time: 1h, expr: ALERTS, exp_samples: []}
      - eval_time: 70m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="HelmJobOperatorHasNoLeader"}', value: 1}]

  - name: an hour without Ready spans two leaders, and passes over suspended, planned and stalled objects
    interval: 1m
    input_series:
      - {series: 'helm_job_ready{pod="a",name="slow"}', values: 0x40 stale}
      - {series: 'helm_job_stalled{pod="a",name="slow"}', values: 0x40 stale}
      - {series: 'helm_job_suspended{pod="a",name="slow"}', values: 0x40 stale}
      - {series: 'helm_job_ready{pod="b",name="slow"}', values: _x42 0x40}
      - {series: 'helm_job_stalled{pod="b",name="slow"}', values: _x42 0x40}
      - {series: 'helm_job_suspended{pod="b",name="slow"}', values: _x42 0x40}
      - {series: 'helm_job_ready{name="paused"}', values: 0x80}
      - {series: 'helm_job_stalled{name="paused"}', values: 0x80}
      - {series: 'helm_job_suspended{name="paused"}', values: 1x80}
      - {series: 'helm_job_ready{name="planned"}', values: 0x80}
      - {series: 'helm_job_stalled{name="planned"}', values: 0x80}
      - {series: 'helm_job_suspended{name="planned"}', values: 0x80}
      - {series: 'helm_job_awaiting_approval{name="planned"}', values: 1x80}
      - {series: 'helm_job_ready{name="soaking"}', values: 0x80}
      - {series: 'helm_job_stalled{name="soaking"}', values: 0x80}
      - {series: 'helm_job_suspended{name="soaking"}', values: 0x80}
      - {series: 'helm_job_scheduled{name="soaking"}', values: 1x80}
      - {series: 'helm_job_ready{name="broken"}', values: 0x80}
      - {series: 'helm_job_stalled{name="broken"}', values: 1x80}
      - {series: 'helm_job_suspended{name="broken"}', values: 0x80}
    promql_expr_test:
      - eval_time: 65m
        expr: count by (alertname, name) (ALERTS{alertstate="firing",name!=""})
        exp_samples:
          - {labels: '{alertname="HelmJobNotReady",name="slow"}', value: 1}
          - {labels: '{alertname="HelmJobStalled",name="broken"}', value: 1}

  - name: the others fire, a first burst of failures included
    interval: 1m
    input_series:
      - {series: helm_job_leader, values: 1x70}
      - {series: 'helm_job_drifted{kind="HelmChart",name="app"}', values: 1x70}
      - {series: 'helm_job_healthy{kind="HelmChart",name="app"}', values: 0x70}
      - {series: 'helm_job_healthy{kind="HelmChart",name="fine"}', values: 1x70}
      - {series: 'helm_job_awaiting_approval{kind="HelmChart",name="app"}', values: 1x70}
      - {series: 'helm_job_queue_depth{class="change"}', values: 4x70}
      - {series: helm_job_contested_namespaces, values: 1x70}
      - {series: helm_job_reconcile_errors_total, values: 0+1x70}
      - {series: 'helm_job_run_duration_seconds_count{outcome="Failed",reason="SourceUnreachable"}', values: _x60 20x10}
    promql_expr_test:
      - eval_time: 65m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="HelmJobUnhealthy"}', value: 1}
          - {labels: '{alertname="HelmJobAwaitingApproval"}', value: 1}
          - {labels: '{alertname="HelmJobDrifted"}', value: 1}
          - {labels: '{alertname="HelmJobQueueIsNotDraining"}', value: 1}
          - {labels: '{alertname="HelmJobRunsAreFailing"}', value: 1}
          - {labels: '{alertname="HelmJobOperatorErrors"}', value: 1}
          - {labels: '{alertname="HelmJobTwoOperators"}', value: 1}

  - name: a receiver that stays down fires across two leaders, and one that fails for a while does not
    interval: 1m
    input_series:
      - {series: 'helm_job_notification_receiver_up{pod="a",receiver="dead"}', values: 0x10 stale}
      - {series: 'helm_job_notification_receiver_up{pod="b",receiver="dead"}', values: _x11 1 0x10}
      - {series: 'helm_job_notification_receiver_up{pod="a",receiver="mended"}', values: 0x10 stale}
      - {series: 'helm_job_notification_receiver_up{pod="b",receiver="mended"}', values: _x11 1x11}
    promql_expr_test:
      - eval_time: 17m
        expr: count by (alertname, receiver) (ALERTS{alertstate="firing",receiver!=""})
        exp_samples: [{labels: '{alertname="HelmJobReceiverIsDown",receiver="dead"}', value: 1}]
