apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
data:
  HOST: {{ required "database.host is required" .Values.database.host | b64enc | quote }}
  PASSWORD: {{ required "database.password is required" .Values.database.password | b64enc | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}}
      annotations:
        checksum/database: {{ toJson .Values.database | sha256sum | quote }}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: app
          image: {{ .Values.image | quote }}
          command: [sleep, "2147483647"]
          envFrom: [{secretRef: {name: {{ .Release.Name | quote }}}}]
          readinessProbe:
            exec: {command: [sh, -c, 'wget -qO /dev/null "http://$HOST:8080/$PASSWORD"']}
            periodSeconds: 2
            timeoutSeconds: 2
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
