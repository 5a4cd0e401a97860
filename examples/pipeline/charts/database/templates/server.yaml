apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {database: {{ .Release.Name | quote }}}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {database: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {database: {{ .Release.Name | quote }}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: data, emptyDir: {}}]
      containers:
        - name: server
          image: {{ .Values.image | quote }}
          # It has one row, for whoever knows the password.
          command: [sh, -c, 'echo row >"/data/$PASSWORD" && exec httpd -f -p 8080 -h /data']
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ .Release.Name | quote }}, key: password}
          volumeMounts: [{name: data, mountPath: /data}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
