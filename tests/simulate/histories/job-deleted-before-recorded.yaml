# The operator dies before it has recorded a shared Job, which starts its run and is deleted.
setup: {"collector_ms":50,"jitter":448,"kubelet_ms":400,"latency_ms":60,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[],"starts_at_once":false,"target":"Home"}]}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[],"target":"Home"}},"pause_ms":829}
- {"action":{"Restart":{"down_seconds":40}},"pause_ms":41068}
- {"action":{"Restart":{"down_seconds":40}},"pause_ms":390}
- {"action":{"DeleteJob":{"nth":0}},"pause_ms":0}
