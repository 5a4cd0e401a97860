# A deleted HelmChart waits for a dependent, and has a dependency on its own health.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":3000}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[{"DependsOn":{"healthy":false,"name":"a"}}],"target":"Home"}},"pause_ms":3000}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"DependsOn":{"healthy":true,"name":"a"}}}},"pause_ms":1000}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Background","what":"HelmChart"}},"pause_ms":300000}
