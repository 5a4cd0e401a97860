{{- if not .Chart.IsRoot -}}
# Helm would delete a parent chart's HelmCharts together with the operator that their finalizers wait
# for. So this deletes them first: only those of this release, and not those marked `keep`.
apiVersion: batch/v1
kind: Job
metadata:
  name: helm-job-operator-uninstall
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "helm-job-operator.hookJob" (list . "helm-job-operator") | nindent 2 }}
          env:
            - {name: RELEASE_NAME, value: {{ .Release.Name | quote }}}
            - {name: RELEASE_NAMESPACE, value: {{ .Release.Namespace | quote }}}
          command: [bash, -euo, pipefail, -c]
          args:
            - |
              group=plugin-helm-chart.kloudlite.github.com
              own=$(kubectl get "helmpipelines.$group,helmcharts.$group" \
                  {{ with .Values.watchNamespace }}--namespace {{ . }}{{ else }}--all-namespaces{{ end }} \
                  --selector app.kubernetes.io/managed-by=Helm --output json |
                jq '.items[] | select(.metadata.annotations |
                  ."meta.helm.sh/release-name" == env.RELEASE_NAME and
                  ."meta.helm.sh/release-namespace" == env.RELEASE_NAMESPACE and
                  ."helm.sh/resource-policy" != "keep")')
              [[ -z $own ]] || echo "$own" | kubectl delete --ignore-not-found --filename -
{{- end }}
