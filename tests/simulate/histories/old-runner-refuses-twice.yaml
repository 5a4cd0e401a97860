# An edit has the uninstall refused a second time by the HelmChart's own image.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":[15,"LoseAnswer"],"share_jobs":true,"slow_watches":[["Jobs",2]]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":12}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"Image":"Old"}}},"pause_ms":1585}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Background","what":"HelmChart"}},"pause_ms":776}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"Values":1}}},"pause_ms":0}
