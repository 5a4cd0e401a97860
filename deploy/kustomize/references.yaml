# Tells kustomize where a HelmChart or HelmPipeline names other objects, so that generated names and prefixes reach them.
# List it under `configurations` in a kustomization. `job-runner -k` has it built in.
nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/chart/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/valuesFrom/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/postRenderers/imageLock/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/jobVars/files/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/jobVars/env/valueFrom/configMapKeyRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/chart/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/chart/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/valuesFrom/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/valuesFrom/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/postRenderers/imageLock/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/postRenderers/imageLock/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/jobVars/files/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/jobVars/files/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/jobVars/env/valueFrom/configMapKeyRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/jobVars/env/valueFrom/configMapKeyRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/jobVars/files/configMapRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/jobVars/env/valueFrom/configMapKeyRef/name}
  - kind: Secret
    version: v1
    fieldSpecs:
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/chart/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/chart/keyringRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/chart/cosign/keyRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/chart/cosign/trustedRootRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/kubeConfig/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/decryption/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/valuesFrom/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/postRenderers/imageLock/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/jobVars/files/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/jobVars/env/valueFrom/secretKeyRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/jobVars/imagePullSecrets/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/chart/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/chart/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/chart/keyringRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/chart/keyringRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/chart/cosign/keyRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/chart/cosign/keyRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/chart/cosign/trustedRootRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/chart/cosign/trustedRootRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/kubeConfig/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/kubeConfig/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/decryption/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/decryption/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/valuesFrom/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/valuesFrom/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/postRenderers/imageLock/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/postRenderers/imageLock/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/jobVars/files/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/jobVars/files/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/jobVars/env/valueFrom/secretKeyRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/jobVars/env/valueFrom/secretKeyRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/jobVars/imagePullSecrets/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/jobVars/imagePullSecrets/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/jobVars/files/secretRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/jobVars/env/valueFrom/secretKeyRef/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/jobVars/imagePullSecrets/name}
  - kind: ServiceAccount
    version: v1
    fieldSpecs:
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/serviceAccountName}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/serviceAccountName}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/serviceAccountName}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/serviceAccountName}
  - kind: HelmChart
    group: plugin-helm-chart.kloudlite.github.com
    fieldSpecs:
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmChart, path: spec/dependsOn/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/pipeline/dependsOn/name}
      - {group: plugin-helm-chart.kloudlite.github.com, kind: HelmPipeline, path: spec/defaults/dependsOn/name}
