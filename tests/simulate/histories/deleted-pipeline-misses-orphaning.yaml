# A deleted pipeline's steps are orphaned after it has last been looked at.
setup: {"collector_ms":3000,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[["HelmPipelines",8]]}
steps:
- {"action":{"CreatePipeline":{"at":["Tenant","a"],"steps":[{"release":"e","settings":[],"starts_at_once":false,"target":"RemoteCluster"},{"release":"d","settings":[],"starts_at_once":false,"target":"Home"}]}},"pause_ms":9284}
- {"action":{"RenamePipeline":{"at":["Trusted","a"],"to":["Trusted","a"]}},"pause_ms":1671}
- {"action":{"Lag":{"seconds":15,"watch":"HelmCharts"}},"pause_ms":5754}
- {"action":{"Delete":{"at":["Trusted","b"],"cascade":"Orphan","what":"HelmPipeline"}},"pause_ms":3000}
