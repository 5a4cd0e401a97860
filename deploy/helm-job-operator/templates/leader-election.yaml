{{- if .Values.leaderElection -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: helm-job-operator-leader
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit `create` by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [helm-job-operator]
    verbs: [get, list, watch, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: helm-job-operator-leader
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: helm-job-operator-leader
subjects:
  - kind: ServiceAccount
    name: helm-job-operator
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
