apiVersion: apps/v1
kind: Deployment
metadata:
  name: helm-job-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
spec:
  # One at a time, so that maxConcurrentJobs holds. Jobs keep running meanwhile.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {{- include "helm-job-operator.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "helm-job-operator.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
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
            - {{ tpl (join "," .Values.trustedNamespaces) . | print "--trusted-namespaces=" | quote }}
            - {{ print "--default-scope=" .Values.defaultScope | quote }}
            - {{ print "--namespace-role=" .Values.namespaceRole | quote }}
            - --max-concurrent-jobs={{ int .Values.maxConcurrentJobs }}
          {{- with .Values.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "helm-job-operator.containerSecurity" . | nindent 12 }}
