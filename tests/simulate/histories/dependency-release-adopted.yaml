# Another HelmChart adopts a dependency's release, and makes no revision.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Trusted","d"],"release":null,"settings":[{"Adopt":true},{"Variable":true},{"DependsOn":{"healthy":false,"name":"a"}}],"target":"Home"}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","a"],"release":"d","settings":[{"Adopt":true}],"target":"Home"}},"pause_ms":0}
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[{"Adopt":true}],"starts_at_once":false,"target":"RemoteCluster"}]}},"pause_ms":0}
- {"action":{"Create":{"at":["Tenant","a"],"release":null,"settings":[{"Adopt":true},"ValuesFromSecret"],"target":"Home"}},"pause_ms":15195}
- {"action":{"DeleteData":{"nth":3}},"pause_ms":0}
