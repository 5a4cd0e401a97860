# A shared Job is deleted before the watch has shown its pod.
setup: {"collector_ms":3000,"jitter":129,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":0}
- {"action":{"Lag":{"seconds":1,"watch":"Pods"}},"pause_ms":32}
- {"action":{"DeleteJob":{"nth":0}},"pause_ms":0}
