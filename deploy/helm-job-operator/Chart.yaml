apiVersion: v2
name: helm-job-operator
description: Turns HelmChart resources into hardened Kubernetes Jobs that run helm
type: application
version: 0.1.0
appVersion: "0.1.0"
# The CRDs' validation rules use optionalOldSelf.
kubeVersion: ">=1.30.0-0"
