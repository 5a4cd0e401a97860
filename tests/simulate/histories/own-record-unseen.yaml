# The cached records still name the owner that the release was handed over by.
setup: {"collector_ms":3000,"jitter":736,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":454}
- {"action":{"Create":{"at":["Tenant","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":813}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[{"DependsOn":{"healthy":false,"name":"a"}}],"target":"Home"}},"pause_ms":581}
- {"action":{"Lag":{"seconds":4,"watch":"Records"}},"pause_ms":150}
- {"action":{"Rename":{"at":["Trusted","c"],"to":["Trusted","a"]}},"pause_ms":1730}
- {"action":{"Delete":{"at":["Trusted","c"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
