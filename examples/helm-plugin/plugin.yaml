# Helm 4 takes post-renderers only as plugins. This one needs job-runner on PATH.
apiVersion: v1
name: image-lock
version: 1.0.0
type: postrenderer/v1
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: job-runner
      args: [post-render]
