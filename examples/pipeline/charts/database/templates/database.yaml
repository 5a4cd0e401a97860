apiVersion: shop.example.com/v1
kind: Database
metadata:
  name: {{ .Release.Name }}
spec:
  size: {{ .Values.size | quote }}
