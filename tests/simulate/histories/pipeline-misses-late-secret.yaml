# A step runs with a version of a Secret that the watch shows only later.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":2000,"latency_ms":1,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[],"starts_at_once":false,"target":"Home"}]}},"pause_ms":0}
- {"action":{"Lag":{"seconds":4,"watch":"Secrets"}},"pause_ms":1529}
- {"action":{"EditStep":{"at":["Trusted","a"],"nth":0,"setting":{"Variable":true}}},"pause_ms":61}
- {"action":{"Rotate":{"nth":0}},"pause_ms":0}
