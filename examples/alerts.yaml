# Prometheus alerting rules for the operator. With the Prometheus Operator, this is a PrometheusRule's spec.
# Only the leader has the gauges, so `last_over_time` and `max` keep a handover from restarting a `for`.
groups:
  - name: helm-job-operator
    rules:
      - alert: HelmJobOperatorHasNoLeader
        expr: absent(helm_job_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator is acting
          description: Check its pods, their /readyz, and the Lease helm-job-operator.

      - alert: HelmJobStalled
        expr: max by (kind, object_namespace, name) (last_over_time(helm_job_stalled[2m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.name }} needs a fix"
          description: The message of its Ready condition says what to do.

      - alert: HelmJobNotReady
        expr: |
          max by (kind, object_namespace, name) (
            last_over_time(helm_job_ready[2m]) + last_over_time(helm_job_stalled[2m]) + last_over_time(helm_job_suspended[2m])
          ) == 0
          unless on (kind, object_namespace, name) last_over_time(helm_job_awaiting_approval[2m]) == 1
          unless on (kind, object_namespace, name) last_over_time(helm_job_scheduled[2m]) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.name }} has not been Ready for an hour"
          description: The message of its Ready condition says what it waits for.

      - alert: HelmJobUnhealthy
        # Health is as of the last run, so set spec.interval on what this should watch.
        expr: max by (object_namespace, name) (last_over_time(helm_job_healthy{kind="HelmChart"}[2m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The release of {{ $labels.object_namespace }}/{{ $labels.name }} is not healthy"
          description: "`job-runner status` shows the objects and the causes."

      - alert: HelmJobAwaitingApproval
        expr: max by (object_namespace, name) (last_over_time(helm_job_awaiting_approval{kind="HelmChart"}[2m])) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A plan for {{ $labels.object_namespace }}/{{ $labels.name }} awaits approval"
          description: "`job-runner diff` shows it."

      - alert: HelmJobDrifted
        expr: max by (object_namespace, name) (last_over_time(helm_job_drifted{kind="HelmChart"}[2m])) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The release of {{ $labels.object_namespace }}/{{ $labels.name }} was changed by hand"
          description: Put the change in the spec, or set drift.mode to Correct.

      - alert: HelmJobQueueIsNotDraining
        expr: max(last_over_time(helm_job_queue_depth{class="change"}[2m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Changes have been waiting for a slot for half an hour
          description: Look for long Jobs, or raise --max-concurrent-jobs.

      - alert: HelmJobRunsAreFailing
        # A series appears with its first failures, which `increase` would miss, so a new one counts whole.
        expr: |
          sum by (reason) (
            (
              helm_job_run_duration_seconds_count{outcome!="Succeeded",reason!="Superseded"}
              unless last_over_time(helm_job_run_duration_seconds_count[1h] offset 30m)
              and on () last_over_time(helm_job_leader[1h] offset 30m)
            )
            or increase(helm_job_run_duration_seconds_count{outcome!="Succeeded",reason!="Superseded"}[30m])
          ) > 10
        labels: {severity: warning}
        annotations:
          summary: "More than ten runs failed with {{ $labels.reason }} in half an hour"
          description: Look for a shared cause, such as a registry or a quota.

      - alert: HelmJobOperatorErrors
        expr: sum(rate(helm_job_reconcile_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator's requests keep failing
          description: Its log names the request; check the API server and the operator's RBAC.

      - alert: HelmJobReceiverIsDown
        expr: min by (receiver) (last_over_time(helm_job_notification_receiver_up[2m])) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Notifications do not reach the receiver {{ $labels.receiver }}"
          description: The operator's log has the cause; check the receiver and its Secret.

      - alert: HelmJobTwoOperators
        expr: max(helm_job_contested_namespaces) > 0
        labels: {severity: warning}
        annotations:
          summary: Two operators serve the same namespace
          description: The Event TwoOperators, in the namespace default, says which.
