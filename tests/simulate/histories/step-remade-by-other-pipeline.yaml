# The cache has another pipeline's step of that name before it hears that the first has gone.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[{"Seconds":20}],"starts_at_once":false,"target":"Away"}]}},"pause_ms":0}
- {"action":{"CreatePipeline":{"at":["Trusted","b"],"steps":[{"release":"d","settings":[{"Seconds":20}],"starts_at_once":false,"target":"Home"}]}},"pause_ms":14}
- {"action":{"Lag":{"seconds":15,"watch":"HelmCharts"}},"pause_ms":0}
- {"action":{"AddStep":{"at":["Trusted","c"],"step":{"release":"d","settings":[{"Seconds":20}],"starts_at_once":false,"target":"Home"}}},"pause_ms":0}
- {"action":{"RemoveFinalizer":{"at":["Tenant","b"]}},"pause_ms":0}
