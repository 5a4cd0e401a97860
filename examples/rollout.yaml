# The chart `hello` in every namespace that has the label `ring`: first the canaries, and two hours later the rest.
apiVersion: plugin-helm-chart.kloudlite.github.com/v1
kind: HelmPipeline
metadata:
  name: hello
  # To select namespaces, a pipeline must be in a trusted one.
  namespace: helm-job-system
spec:
  defaults:
    chart: {url: "oci://node.test:5000/charts/hello", version: 0.1.0, plainHTTP: true}
    release: {name: hello}
    helmValues: {message: "Hello, fleet"}
  pipeline:
    - name: canary
      forEach:
        namespaces: {matchLabels: {ring: canary}}
    - name: prod
      healthyFor: 2h
      promoteFrom: canary
      approval: Manual
      windows:
        - {kind: Allow, schedule: "0 9 * * 1-4", duration: 6h, timeZone: Europe/Berlin}
      forEach:
        namespaces: {matchLabels: {ring: prod}}
        maxParallel: 50%
