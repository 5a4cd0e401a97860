{{- if .Values.metrics.enabled -}}
apiVersion: v1
kind: Service
metadata:
  name: helm-job-operator-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
spec:
  selector: {{- include "helm-job-operator.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
