# A release moves to a pipeline in the trusted namespace, which the watch has not shown yet.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"Create":{"at":["Tenant","d"],"release":null,"settings":[],"target":"Home"}},"pause_ms":3000}
- {"action":{"Lag":{"seconds":15,"watch":"HelmPipelines"}},"pause_ms":0}
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[],"starts_at_once":false,"target":"TenantNamespace"}]}},"pause_ms":0}
- {"action":{"Delete":{"at":["Tenant","d"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
