# The cache has an older version of a Secret than the run has.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":["ValuesFromSecret"],"target":"Home"}},"pause_ms":3000}
- {"action":{"Lag":{"seconds":45,"watch":"Secrets"}},"pause_ms":0}
- {"action":{"Rotate":{"nth":0}},"pause_ms":12000}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"Seconds":20}}},"pause_ms":0}
