{{- if and (gt (int .Values.replicas) 1) (not .Values.leaderElection) }}
{{- fail "more than one replica needs leaderElection: true" }}
{{- end }}
{{- /* On the host, 8080 and 8081 are often taken. */}}
{{- $metricsPort := empty .Values.bootstrap | ternary 8080 9780 }}
{{- $probePort := empty .Values.bootstrap | ternary 8081 9781 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: helm-job-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    {{- if gt (int .Values.replicas) 1 }}
    type: RollingUpdate
    # Spelled out, so that helm removes it on the way back to Recreate.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    # Never two at once, with or without a Lease. Jobs keep running meanwhile.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "helm-job-operator.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "helm-job-operator.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- with .Values.defaultJobVars }}
      {{- /* The file is read at start-up, so a change must roll the pods. */}}
      {{- $_ := set $annotations "checksum/default-job-vars" (toJson . | sha256sum) }}
      {{- end }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: helm-job-operator
      {{- include "helm-job-operator.pod" . | nindent 6 }}
      containers:
        - name: operator
          image: {{ include "helm-job-operator.image" (list .Values.image .Chart.AppVersion) | quote }}
          args:
            - {{ include "helm-job-operator.image" (list .Values.runner.image .Chart.AppVersion) | print "--runner-image=" | quote }}
            {{- /* With rights in one namespace only, there is nothing beyond it to grant. */}}
            - {{ empty .Values.watchNamespace | ternary (tpl (join "," .Values.trustedNamespaces) .) "" | print "--trusted-namespaces=" | quote }}
            - {{ print "--default-scope=" .Values.defaultScope | quote }}
            - {{ print "--namespace-role=" .Values.namespaceRole | quote }}
            - --max-concurrent-jobs={{ int .Values.maxConcurrentJobs }}
            {{- /* Either is missing after `helm upgrade --reuse-values` from a chart that lacked it. */}}
            {{- if hasKey .Values "shareJobs" }}
            - --share-jobs={{ .Values.shareJobs }}
            {{- end }}
            {{- if .Values.shareProxyLogin }}
            - --share-proxy-login
            {{- end }}
            {{- with .Values.jobLinger }}
            - --job-linger={{ . }}
            {{- end }}
            - {{ print "--max-timeout=" .Values.maxTimeout | quote }}
            - --leader-elect={{ .Values.leaderElection }}
            {{- if .Values.metrics.enabled }}
            - --metrics-bind-address=:{{ $metricsPort }}
            {{- end }}
            {{- if .Values.bootstrap }}
            - --health-probe-bind-address=:{{ $probePort }}
            {{- end }}
            {{- with .Values.apiServer }}
            - {{ print "--api-server=" . | quote }}
            {{- end }}
            {{- with .Values.watchNamespace }}
            - {{ print "--watch-namespace=" . | quote }}
            {{- end }}
            {{- with .Values.selector }}
            - {{ print "--selector=" . | quote }}
            {{- end }}
            {{- with .Values.notifications }}
            - {{ toJson . | print "--notifications=" | quote }}
            {{- end }}
            {{- if (.Values.approvals | default dict).requireVerb }}
            - --require-approve-verb
            {{- end }}
            {{- if .Values.defaultJobVars }}
            - --default-job-vars=/etc/helm-job-operator/job-vars.yaml
            {{- end }}
          {{- $env := concat (include "helm-job-operator.apiServerEnv" . | fromJsonArray) (.Values.env | default list) }}
          {{- with .Values.watchNamespace }}
          {{- /* Outlasts a `kubectl apply` of install.yaml, and so lets the operator report one. */}}
          {{- $env = append $env (dict "name" "HELM_JOB_INSTALLED_FOR" "value" .) }}
          {{- end }}
          {{- with $env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: probes, containerPort: {{ $probePort }}}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: {{ $metricsPort }}}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "helm-job-operator.containerSecurity" . | nindent 12 }}
      {{- if .Values.defaultJobVars }}
          volumeMounts:
            - {name: job-vars, mountPath: /etc/helm-job-operator, readOnly: true}
      volumes:
        - name: job-vars
          configMap:
            name: helm-job-operator-job-vars
      {{- end }}
