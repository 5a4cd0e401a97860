# The operator's image. The tag defaults to the chart's appVersion; a digest wins over it.
# Quote a tag such as "2.0", which YAML would read as the number 2.
image:
  registry: localhost
  repository: helm-job-operator
  tag: ""
  digest: ""

runner:
  # The image of Jobs. Changing it runs no release again.
  image:
    registry: localhost
    repository: job-runner
    tag: ""
    digest: ""

# Namespaces whose HelmCharts may ask for rights beyond them; "*" is all. Whoever can run a pod in
# one of these can become cluster-admin. With [], the operator cannot create a ClusterRoleBinding.
trustedNamespaces:
  - "{{ .Release.Namespace }}"
# The rbac.scope of a HelmChart in a trusted namespace that sets none: Namespace or Cluster.
defaultScope: Namespace
# The ClusterRole that a Job is given in its namespace.
namespaceRole: admin
maxConcurrentJobs: 10
# HelmCharts with the same rights and pod settings share a Job.
shareJobs: true
# How long a shared Job with nothing to do waits for another run.
jobLinger: 5s
# The longest that any Job may last, whatever its spec.timeout.
maxTimeout: 1h
# A HelmChart's spec.jobVars, for whatever it leaves unset.
defaultJobVars: {}

# Webhooks that are told of plans, deployments, failures and recoveries. Each has:
#   name: on-call
#   secretRef: {name: on-call}  # In the operator's namespace. Keys: url, and optionally hmacKey, token and ca.crt.
#   format: CloudEvents         # Or Slack, for anything that takes {"text": ...}.
#   namespaces: [shop]          # Default all.
#   selector: tier=prod         # Default all.
notifications: []

approvals:
  # To approve, to ask for a rollback or to turn Manual off takes the RBAC verb `approve`. Not with watchNamespace.
  requireVerb: false

# Serve one namespace only. The release then has no cluster-wide object, trusts no namespace, and
# has no CRD hook and no admission policy; docs/getting-started/install.md says how to add that of `accountGuard`.
watchNamespace: ""
# Serve only HelmCharts and HelmPipelines with these labels, as in `kubectl get -l`.
selector: ""

# Run before the cluster has a network: on the host's, with its ports 9780 and 9781, on a node that is
# not Ready. The namespace must allow that, which Pod Security's `baseline` does not.
bootstrap: false
# HOST:PORT of the API server, for `bootstrap` here and in HelmCharts. The default is its first endpoint,
# and for the operator, where helm cannot look that up, port 6443 of its own node.
apiServer: ""

# One replica acts and the others stand by.
replicas: 1
leaderElection: true
metrics:
  # Plain HTTP on port 8080, behind the Service helm-job-operator-metrics.
  enabled: true

# Runs a hook Job when the cluster's CRDs differ from the chart's, as helm never upgrades them.
upgradeCRDs: true
# A ValidatingAdmissionPolicy that keeps `kubectl apply` from taking this install over.
installGuard: true
# ValidatingAdmissionPolicies that keep a namespace's `edit` users from the accounts of its Jobs.
# With both guards off, the policy that checks an approver's name is left out too.
accountGuard: true

# The operator's variables. HTTP_PROXY, HTTPS_PROXY and NO_PROXY are passed on to Jobs.
env: []
# Give a login in those URLs to the Jobs of all namespaces, whose users can then read it.
shareProxyLogin: false
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
# runAsUser, runAsGroup, fsGroup and supplementalGroups of the operator and its hook Jobs. None may be 0.
securityContext: {}
imagePullSecrets: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
