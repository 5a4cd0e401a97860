{{- /* Without watchNamespace, the operator may read Secrets anyway. */}}
{{- if and .Values.notifications .Values.watchNamespace -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: helm-job-operator-notifications
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames:
      {{- range .Values.notifications }}
      - {{ quote .secretRef.name }}
      {{- end }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: helm-job-operator-notifications
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: helm-job-operator-notifications
subjects:
  - kind: ServiceAccount
    name: helm-job-operator
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
