# A release is handed back to the name that it was adopted from, while that one's run is being refused.
setup: {"collector_ms":50,"jitter":339,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":[7,"LoseAnswer"],"share_jobs":false,"slow_watches":[["Jobs",2]]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[{"Adopt":true}],"target":"Home"}},"pause_ms":358}
- {"action":{"Create":{"at":["Tenant","a"],"release":null,"settings":[{"Adopt":true}],"target":"Home"}},"pause_ms":676}
- {"action":{"LosePod":{"loss":"NodeLost","nth":1}},"pause_ms":416}
- {"action":{"Sabotage":{"after":1,"fault":{"Crash":{"down_seconds":40,"is_carried_out":false}},"only_writes":false}},"pause_ms":0}
- {"action":{"Rename":{"at":["Tenant","d"],"to":["Trusted","c"]}},"pause_ms":11549}
- {"action":{"Delete":{"at":["Tenant","b"],"cascade":"Background","what":"HelmChart"}},"pause_ms":29332}
- {"action":{"Rename":{"at":["Trusted","a"],"to":["Trusted","a"]}},"pause_ms":0}
