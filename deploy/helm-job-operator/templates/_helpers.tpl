{{- define "helm-job-operator.selector" -}}
app.kubernetes.io/name: helm-job-operator
{{- end }}

{{- define "helm-job-operator.labels" -}}
{{ include "helm-job-operator.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes a list of an image's values and the default tag. */}}
{{- define "helm-job-operator.image" -}}
{{- $image := first . -}}
{{- with $image.registry }}{{ . }}/{{ end }}{{ $image.repository }}
{{- if $image.digest }}@{{ $image.digest }}
{{- else if kindIs "float64" $image.tag }}:{{ int64 $image.tag }}
{{- else }}:{{ $image.tag | default (last .) }}
{{- end }}
{{- end }}
