{{- if and .Values.installGuard (not .Values.watchNamespace) -}}
# Helm refuses objects that are not its own; `kubectl apply` does not, so the API server refuses for it.
# No policy can protect a policy, so this one is the same in every install: overwriting it changes nothing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helm-job-operator
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels: {{- include "helm-job-operator.selector" . | nindent 8 }}
    resourceRules:
      - apiGroups: ["", apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [serviceaccounts, services, configmaps, deployments]
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: ["*"]
  variables:
    - name: old
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: new
      expression: object.metadata.?annotations.orValue({})
    - name: isApply
      expression: >-
        request.options.?fieldManager.orValue('') in ['kubectl', 'kubectl-client-side-apply'] ||
        variables.new[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('') !=
        variables.old[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')
    - name: home
      expression: variables.old[?'plugin-helm-chart.kloudlite.github.com/operator-namespace'].orValue('')
  validations:
    - expression: "!('meta.helm.sh/release-name' in variables.old && variables.isApply)"
      reason: Forbidden
      messageExpression: >-
        'this belongs to Helm release ' + variables.old['meta.helm.sh/release-namespace'] + '/' +
        variables.old['meta.helm.sh/release-name'] + '; upgrade that release, or uninstall it first'
    - expression: >-
        variables.new[?'plugin-helm-chart.kloudlite.github.com/operator-namespace'].orValue(variables.home) == variables.home ||
        variables.home == ''
      reason: Forbidden
      messageExpression: "'this belongs to the operator in namespace ' + variables.home + '; remove that one first'"
    # A second install was refused the ClusterRoleBinding, and is known by that.
    - expression: >-
        request.operation != 'CREATE' || request.kind.kind != 'Deployment' || request.name != 'helm-job-operator' ||
        dyn(object).spec.template.spec.containers[0].?args.orValue([]).exists(arg, arg.startsWith('--watch-namespace')) ||
        authorizer.serviceAccount(request.namespace, 'helm-job-operator').group('plugin-helm-chart.kloudlite.github.com')
        .resource('helmcharts').check('watch').allowed()
      reason: Forbidden
      message: the ClusterRoleBinding helm-job-operator is not for this namespace; remove the other operator first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: helm-job-operator
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
spec:
  policyName: helm-job-operator
  validationActions: [Deny]
{{- end }}
