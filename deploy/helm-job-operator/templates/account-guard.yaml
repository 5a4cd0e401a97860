{{- /* The value is missing after `helm upgrade --reuse-values` from a chart that lacked it. */}}
{{- if and (ne (toString .Values.accountGuard) "false") (not .Values.watchNamespace) -}}
{{- /* The names that the operator gives, by which a request for a token or a shell must be judged. */}}
{{- $account := "(helm-runs-[0-9a-f]{10}|[^:]+-[0-9a-f]{10}-runner)" }}
{{- $run := ".+-[0-9a-f]{10}-[0-9]+" -}}
# A Job's account is its namespace's admin. `edit` could take it by a token, a pod, a shell or a forged input.
# Whoever may write HelmCharts has its rights anyway.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helm-job-operator-accounts
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, CONNECT]
        resources:
          - pods
          - pods/attach
          - pods/ephemeralcontainers
          - pods/exec
          - pods/portforward
          - replicationcontrollers
          - secrets
          - serviceaccounts/token
      - apiGroups: [apps, batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [cronjobs, daemonsets, deployments, jobs, replicasets, statefulsets]
  matchConditions:
    - name: concerns-a-job
      expression: >-
        request.operation == 'CONNECT' ? request.name.matches('^(helm-runs-[0-9a-f]{10}|{{ $run }})-[a-z0-9]{5}$') :
        request.kind.kind == 'TokenRequest' ? request.name.matches('^{{ $account }}$') :
        request.kind.kind == 'Secret' ? (
          object.metadata.?annotations[?'kubernetes.io/service-account.name'].orValue('').matches('^{{ $account }}$') ||
          object.metadata.?name.orValue('').matches('^{{ $run }}$') && dyn(object).?data[?'request.json'].hasValue()) :
        dyn(object).spec.?jobTemplate.spec.template.spec.or(dyn(object).spec.?template.spec).orValue(dyn(object).spec)
          .?serviceAccountName.orValue('').matches('^{{ $account }}$')
  variables:
    - name: kind
      expression: request.kind.kind
    - name: isAdmin
      expression: >-
        authorizer.group('plugin-helm-chart.kloudlite.github.com').resource('helmcharts')
        .namespace(request.namespace).check('create').allowed()
    - name: isJobController
      expression: >-
        request.userInfo.username in ['system:serviceaccount:kube-system:job-controller', 'system:kube-controller-manager']
    # Labels, finalizers and a Job's suspension are anyone's to change.
    - name: changesNothingThatRuns
      expression: >-
        request.operation == 'UPDATE' && (
          variables.kind == 'Secret' ? dyn(object).?data == dyn(oldObject).?data &&
            object.metadata.?annotations[?'kubernetes.io/service-account.name'] ==
            oldObject.metadata.?annotations[?'kubernetes.io/service-account.name'] :
          variables.kind == 'Pod' ? ['containers', 'initContainers', 'ephemeralContainers']
            .all(list, dyn(object).spec[?list] == dyn(oldObject).spec[?list]) :
          variables.kind == 'Job' ? dyn(object).spec.template.spec.containers == dyn(oldObject).spec.template.spec.containers :
          dyn(object).spec == dyn(oldObject).spec)
  validations:
    # A controller makes pods for whoever asks, so its own rights prove nothing.
    - expression: >-
        variables.kind == 'Pod' && request.operation == 'CREATE' ?
          object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job') &&
          (variables.isJobController || variables.isAdmin) :
        variables.kind == 'TokenRequest' && 'system:nodes' in request.userInfo.groups ||
        variables.changesNothingThatRuns || variables.isAdmin
      reason: Forbidden
      message: >-
        the account, the pod and the input of a HelmChart's Job are only for those who may write HelmCharts here,
        and only a Job may own a pod with that account; if this is not of such a Job, its name has their reserved form,
        with ten hex digits, so rename it
---
# `edit` may also impersonate any account of its namespace, but not the pod that a token is bound to.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: helm-job-operator-impersonation
  labels: {{- include "helm-job-operator.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*/*"]}
    excludeResourceRules:
      - {apiGroups: [authentication.k8s.io, authorization.k8s.io], apiVersions: ["*"], operations: ["*"], resources: ["*"]}
  matchConditions:
    - name: is-by-a-job
      expression: request.userInfo.?username.orValue('').matches('^system:serviceaccount:[^:]+:{{ $account }}$')
  validations:
    - expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].hasValue()
      reason: Forbidden
      message: the account of a HelmChart's Job may write only from that Job's pod
{{- range $name := list "helm-job-operator-accounts" "helm-job-operator-impersonation" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "helm-job-operator.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
