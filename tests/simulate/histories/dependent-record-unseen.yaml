# A dependent has been installed, and the watch has not shown its record yet.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":3000}
- {"action":{"Lag":{"seconds":15,"watch":"Records"}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[{"DependsOn":{"healthy":false,"name":"a"}}],"target":"Home"}},"pause_ms":3000}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
