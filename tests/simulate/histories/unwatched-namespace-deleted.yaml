# The records go with their namespace, where the operator does not see them.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Tenant","a"],"release":null,"settings":[{"GivenAccount":true}],"target":"Away"}},"pause_ms":3370}
- {"action":{"DeleteNamespace":{"home":null}},"pause_ms":0}
