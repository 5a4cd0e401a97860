# The operator dies before it has recorded a shared Job, which starts its run and is deleted.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"Sabotage":{"after":6,"fault":{"Crash":{"down_seconds":40,"is_carried_out":true}},"only_writes":true}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[],"target":"Home"}},"pause_ms":700}
- {"action":{"DeleteJob":{"nth":0}},"pause_ms":0}
