# A step in another cluster is deleted and made again. It has had no run, and still has its release.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":419}
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[{"DependsOn":{"healthy":false,"name":"a"}}],"starts_at_once":false,"target":"RemoteCluster"}]}},"pause_ms":3817}
- {"action":{"Delete":{"at":["Trusted","b"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"DependsOn":{"healthy":false,"name":"a"}}}},"pause_ms":1826}
