# A release is handed over, taken back by a new HelmChart of the old name, and left by force. Nobody inherits it again.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":false,"slow_watches":[]}
steps:
- {"action":{"CreatePipeline":{"at":["Tenant","a"],"steps":[{"release":"e","settings":[],"starts_at_once":false,"target":"Home"}]}},"pause_ms":18}
- {"action":{"Rename":{"at":["Trusted","b"],"to":["Tenant","a"]}},"pause_ms":7072}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[],"target":"Home"}},"pause_ms":6283}
- {"action":{"Edit":{"at":["Tenant","b"],"setting":{"Adopt":true}}},"pause_ms":99}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Orphan","what":"HelmPipeline"}},"pause_ms":8766}
- {"action":{"Force":{"at":["Trusted","c"],"token":"True","what":"HelmChart"}},"pause_ms":29152}
- {"action":{"RemoveFinalizer":{"at":["Tenant","b"]}},"pause_ms":0}
