{{- with .Values.defaultJobVars -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: helm-job-operator-job-vars
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "helm-job-operator.labels" $ | nindent 4 }}
data:
  job-vars.yaml: {{ toJson . | quote }}
{{- end }}
