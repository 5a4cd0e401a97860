# The API server forbids the one request that would show an orphaning, as it may while it starts.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":12000}
- {"action":{"Restart":{"down_seconds":3}},"pause_ms":0}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Orphan","what":"HelmChart"}},"pause_ms":0}
- {"action":{"Sabotage":{"after":18,"fault":{"Refuse":{"code":403,"count":1}},"only_writes":false}},"pause_ms":5000}
