# A HelmChart for another cluster is restored without status as what it depends on is deleted.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[{"DependsOn":{"healthy":true,"name":"a"}}],"target":"RemoteCluster"}},"pause_ms":7970}
- {"action":{"Restore":{"at":["Trusted","b"],"steps":"NotAtAll","what":"HelmChart"}},"pause_ms":0}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
