# A check follows versions although promote, whose dependency is missing, has just been set.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[["HelmPipelines",30]]}
steps:
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[],"target":"Home"}},"pause_ms":62888}
- {"action":{"Edit":{"at":["Tenant","a"],"setting":"FollowNewest"}},"pause_ms":30414}
- {"action":"PublishVersion","pause_ms":8172}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"After":{"name":"a","promotes":true,"soaks":false}}}},"pause_ms":32013}
