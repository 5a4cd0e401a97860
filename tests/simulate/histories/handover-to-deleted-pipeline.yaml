# The cache still has the pipeline as staying, so its step seems to have an heir.
setup: {"collector_ms":3000,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[],"starts_at_once":false,"target":"Home"}]}},"pause_ms":0}
- {"action":{"Lag":{"seconds":4,"watch":"HelmPipelines"}},"pause_ms":76}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Foreground","what":"HelmPipeline"}},"pause_ms":0}
