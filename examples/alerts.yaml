# Prometheus alerting rules for the operator. With the Prometheus Operator, this is a PrometheusRule's spec.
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
        expr: helm_job_stalled == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.name }} needs a fix"
          description: The message of its Ready condition says what to do.

      - alert: HelmJobNotReady
        expr: helm_job_ready == 0 unless helm_job_stalled == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.name }} has not been Ready for an hour"
          description: The message of its Ready condition says what it waits for.

      - alert: HelmJobDrifted
        expr: helm_job_drifted{kind="HelmChart"} == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The release of {{ $labels.object_namespace }}/{{ $labels.name }} was changed by hand"
          description: Put the change in the spec, or set drift.mode to Correct.

      - alert: HelmJobQueueIsNotDraining
        expr: helm_job_queue_depth{class="change"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Changes have been waiting for a slot for half an hour
          description: Look for long Jobs, or raise --max-concurrent-jobs.

      - alert: HelmJobRunsAreFailing
        expr: sum by (reason) (increase(helm_job_run_duration_seconds_count{outcome!="Succeeded"}[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "More than ten runs failed with {{ $labels.reason }} in half an hour"
          description: Look for a shared cause, such as a registry or a quota.

      - alert: HelmJobOperatorErrors
        expr: rate(helm_job_reconcile_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator's requests keep failing
          description: Its log names the request; check the API server and the operator's RBAC.
