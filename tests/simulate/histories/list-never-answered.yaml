# The first list of a watch gets no answer.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":0}
- {"action":{"Restart":{"down_seconds":0}},"pause_ms":0}
- {"action":{"Sabotage":{"after":0,"fault":"NeverAnswer","only_writes":false}},"pause_ms":2}
