{{- $requireVerb := (.Values.approvals | default dict).requireVerb }}
{{- /* An install with neither guard may be by someone who cannot create a policy. */}}
{{- $hasPolicies := or (ne (toString .Values.accountGuard) "false") (ne (toString .Values.installGuard) "false") }}
{{- if and (or $requireVerb $hasPolicies) (not .Values.watchNamespace) -}}
{{- $group := "plugin-helm-chart.kloudlite.github.com" }}
{{- range $index, $name := list "helm-job-operator-approvers" (empty $requireVerb | ternary "" "helm-job-operator-approve-verb") | compact }}
---
# Anything may be created, so that a restore works. The operator takes no approval and no request for a rollback that
# an object came with.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "helm-job-operator.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [{{ $group }}]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [helmcharts, helmpipelines]
  variables:
    {{- range $variable, $key := dict "plan" "approve" "name" "approved-by" "rollback" "rollback" }}
    - name: {{ $variable }}
      expression: object.metadata.?annotations[?'{{ $group }}/{{ $key }}'].orValue('')
    - name: {{ $variable }}Before
      expression: oldObject.metadata.?annotations[?'{{ $group }}/{{ $key }}'].orValue('')
    {{- end }}
    - name: approves
      expression: >-
        variables.plan != '' && variables.plan != variables.planBefore ||
        variables.name != '' && variables.name != variables.nameBefore
    # It passes on to the steps what has been admitted on their pipeline.
    - name: isOperator
      expression: >-
        request.userInfo.username.matches('^system:serviceaccount:[^:]+:helm-job-operator$') &&
        authorizer.group('{{ $group }}').resource('helmcharts').subresource('status')
        .namespace(request.namespace).check('patch').allowed()
  {{- if eq $index 0 }}
  validations:
    - expression: >-
        !variables.approves || variables.name in ['', request.userInfo.username] || variables.isOperator
      reason: Forbidden
      messageExpression: >-
        'the annotation {{ $group }}/approved-by may name only the caller, who is ' + request.userInfo.username +
        '; set it to that, or remove it, together with the approval'
    - expression: >-
        variables.name != '' || variables.nameBefore in ['', request.userInfo.username] ||
        variables.plan != dyn(oldObject).?status.?plan.?id.orValue('none') || variables.plan != variables.planBefore ||
        variables.isOperator
      reason: Forbidden
      message: the name of an approval that has yet to be carried out can be removed only together with that approval
  {{- else }}
    - name: mayApprove
      expression: variables.isOperator || authorizer.requestResource.check('approve').allowed()
    {{- range $variable, $object := dict "steps" "object" "stepsBefore" "oldObject" }}
    # For each step, or for a HelmChart: what tells it from others, and whether it is Manual.
    - name: {{ $variable }}
      expression: >-
        request.kind.kind == 'HelmChart' ? [[dyn(''), dyn(dyn({{ $object }}).spec.?approval.orValue('') == 'Manual')]] :
        dyn({{ $object }}).spec.pipeline.map(step, [
          dyn([step.?name.orValue(''), step.?release.?name.orValue(''), step.?release.?namespace.orValue(''),
            step.?forEach.?clusters.orValue(''), step.?forEach.?namespaces.orValue(''), step.?kubeConfig.orValue(''),
            dyn({{ $object }}).spec.?defaults.?release.orValue(''), dyn({{ $object }}).spec.?defaults.?kubeConfig.orValue('')]),
          dyn(step.?approval.or(dyn({{ $object }}).spec.?defaults.?approval).orValue('') == 'Manual')])
    {{- end }}
  validations:
    - expression: "!variables.approves || variables.mayApprove"
      reason: Forbidden
      messageExpression: "'to approve a plan takes the RBAC verb approve on ' + request.resource.resource"
    - expression: variables.rollback in ['', variables.rollbackBefore] || variables.mayApprove
      reason: Forbidden
      messageExpression: "'to ask for a rollback takes the RBAC verb approve on ' + request.resource.resource"
    # Where steps of both kinds stand together, one that is not Manual could take another's HelmCharts, also after that
    # one is removed. So Manual steps may only be added there, and the others only removed.
    - expression: >-
        object.metadata.generation == oldObject.metadata.generation ||
        variables.stepsBefore.all(step, step[1] == false) || variables.steps.all(step, step[1] == true) ||
        variables.steps.filter(step, step[1] == false || step in variables.stepsBefore) ==
        variables.stepsBefore.filter(step, step[1] == true || step in variables.steps) ||
        variables.mayApprove
      reason: Forbidden
      messageExpression: >-
        'this edit could turn approval: Manual off for a release, which takes the RBAC verb approve on ' +
        request.resource.resource
  {{- end }}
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
