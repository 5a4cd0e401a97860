{{- if not .Values.watchNamespace -}}
# Whoever writes a HelmChart acts as its namespace's admin, so `edit` does not get this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helm-job-operator-admin
  {{- include "helm-job-operator.clusterMetadata" . | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [plugin-helm-chart.kloudlite.github.com]
    resources: [helmcharts, helmpipelines]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# A spec may hold passwords, so reading starts at `edit`, which can read Secrets, and not at `view`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helm-job-operator-reader
  {{- include "helm-job-operator.clusterMetadata" . | nindent 2 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [plugin-helm-chart.kloudlite.github.com]
    resources: [helmcharts, helmpipelines]
    verbs: [get, list, watch]
{{- if (.Values.approvals | default dict).requireVerb }}
---
# No other role has this verb. An approval is a patch, so bind this beside a role that may make one.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: helm-job-operator-approver
  {{- include "helm-job-operator.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [plugin-helm-chart.kloudlite.github.com]
    resources: [helmcharts, helmpipelines]
    verbs: [approve]
{{- end }}
{{- end }}
