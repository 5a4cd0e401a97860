# The retry of a run must wait for a soak that was added meanwhile.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[],"target":"Home"}},"pause_ms":286}
- {"action":{"LosePod":{"loss":"Evicted","nth":0}},"pause_ms":0}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"After":{"name":"c","promotes":false,"soaks":true}}}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","c"],"release":null,"settings":[],"target":"Home"}},"pause_ms":0}
