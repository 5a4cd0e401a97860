setup: {"collector_ms":50,"has_receiver":true,"jitter":704,"kubelet_ms":400,"latency_ms":60,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[["HelmPipelines",2]]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[{"Approval":true},{"Image":"Old"}],"target":"Home"}},"pause_ms":770}
- {"action":{"AskForRollback":{"at":["Trusted","a"],"revision":0}},"pause_ms":1301}
- {"action":{"LosePod":{"loss":"Evicted","nth":0}},"pause_ms":1563}
- {"action":{"Resume":{"at":["Trusted","a"]}},"pause_ms":0}
