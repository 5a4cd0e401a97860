# `make demo` pushes the chart in hello/ to the local cluster's registry and applies this.
apiVersion: plugin-helm-chart.kloudlite.github.com/v1
kind: HelmChart
metadata:
  name: hello
spec:
  chart:
    url: oci://node.test:5000/charts
    name: hello
    version: "0.1.0"
    plainHTTP: true
  helmValues:
    message: Hello from a Job
