# A HelmChart that has never run is deleted, and the pod that is to look for its release cannot start. That is retried.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[["Jobs",8]]}
steps:
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[],"target":"RemoteCluster"}},"pause_ms":2324}
- {"action":{"RemoveFinalizer":{"at":["Trusted","a"]}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[{"Image":"Missing"}],"target":"RemoteCluster"}},"pause_ms":12}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
