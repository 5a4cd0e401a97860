{{- /*
Helm creates what is in crds/ and never upgrades it, so a hook does. It is rendered only when the
cluster's CRDs differ from the chart's: most upgrades start no Job, and `helm template` shows none.
*/}}
{{- $crds := .Files.Get "crds/crds.yaml" }}
{{- $names := list }}
{{- $stale := false }}
{{- if and .Values.upgradeCRDs (not .Values.watchNamespace) }}
{{- range $text := splitList "\n---\n" $crds }}
{{- $crd := fromYaml $text }}
{{- $names = append $names $crd.metadata.name }}
{{- with lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $stale = or $stale (ne (toJson .spec.versions) (toJson $crd.spec.versions)) }}
{{- else }}
{{- $stale = or $stale $.Release.IsUpgrade }}
{{- end }}
{{- end }}
{{- end }}

{{- define "helm-job-operator.hookMetadata" -}}
name: helm-job-operator-crds
labels:
  app.kubernetes.io/name: helm-job-operator-crds
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if $stale }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "helm-job-operator.hookMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "helm-job-operator.hookMetadata" . | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: {{ toJson $names }}
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "helm-job-operator.hookMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: helm-job-operator-crds
subjects:
  - kind: ServiceAccount
    name: helm-job-operator-crds
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "helm-job-operator.hookMetadata" . | nindent 2 }}
data:
  crds.yaml: {{ toJson $crds }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- include "helm-job-operator.hookMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  {{- include "helm-job-operator.hookJob" (list . "helm-job-operator-crds") | nindent 2 }}
          command: [kubectl, apply, --server-side, --force-conflicts, --field-manager=helm, --filename=/crds/crds.yaml]
          volumeMounts:
            - {name: crds, mountPath: /crds, readOnly: true}
      volumes:
        - name: crds
          configMap:
            name: helm-job-operator-crds
{{- end }}
