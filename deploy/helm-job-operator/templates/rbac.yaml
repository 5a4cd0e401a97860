{{- $kind := empty .Values.watchNamespace | ternary "ClusterRole" "Role" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: helm-job-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: helm-job-operator
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "helm-job-operator.clusterMetadata" . | nindent 2 }}
rules:
  # The operator creates and deletes only the HelmCharts of a pipeline's steps.
  - apiGroups: [plugin-helm-chart.kloudlite.github.com]
    resources: [helmcharts]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [plugin-helm-chart.kloudlite.github.com]
    resources: [helmpipelines, helmpipelines/status, helmpipelines/finalizers]
    verbs: [get, list, watch, update, patch]
  {{- if not .Chart.IsRoot }}
  # For parent-uninstall.yaml.
  - apiGroups: [plugin-helm-chart.kloudlite.github.com]
    resources: [helmpipelines]
    verbs: [delete]
  {{- end }}
  - apiGroups: [plugin-helm-chart.kloudlite.github.com]
    resources: [helmcharts/status]
    verbs: [patch]
  # For owner references that block deletion.
  - apiGroups: [plugin-helm-chart.kloudlite.github.com]
    resources: [helmcharts/finalizers]
    verbs: [update]
  # One for each HelmChart, which shows whether that was deleted with --cascade=orphan.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, create, delete]
  {{- if not .Values.watchNamespace }}
  # To see that a HelmChart goes only because its CRD does.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [helmcharts.plugin-helm-chart.kloudlite.github.com, helmpipelines.plugin-helm-chart.kloudlite.github.com]
    verbs: [get]
  # To see whether an approver's name has been checked.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [helm-job-operator-approvers, helm-job-operator-approve-verb]
    verbs: [get]
  {{- end }}
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  # For the Healthy condition.
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  # Finished Jobs give way where there is little room.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # But for the Secrets of receivers, the operator asks only for metadata, which RBAC cannot express.
  # It writes each Job's input.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  # Events say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  # To see that a namespace is terminating, and to tell this cluster from others.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # The account of a HelmChart or of a shared Job, and its role.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, create, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, list, create, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ .Values.namespaceRole | quote }}]
    verbs: [bind]
  {{- if and .Values.trustedNamespaces (not .Values.watchNamespace) }}
  # Only for trusted namespaces: rbac.scope Cluster, rbac.rules, and other namespaces.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get, list, create, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [cluster-admin]
    verbs: [bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    verbs: [get, list, create, delete, bind, escalate]
  # For release.createNamespace and forEach.namespaces.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, list, watch]
  # Where a Job with `bootstrap` finds the API server.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: helm-job-operator
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "helm-job-operator.clusterMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: helm-job-operator
subjects:
  - kind: ServiceAccount
    name: helm-job-operator
    namespace: {{ .Release.Namespace | quote }}
