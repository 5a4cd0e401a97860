# The first run's input is deleted, and the old pod waits to mount one of that name.
setup: {"collector_ms":3000,"jitter":976,"kubelet_ms":400,"latency_ms":10,"max_concurrent_jobs":10,"recurring":[15,{"Refuse":{"code":403,"count":1}}],"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":985}
- {"action":{"Create":{"at":["Tenant","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[{"DependsOn":{"healthy":false,"name":"a"}}],"target":"Away"}},"pause_ms":278}
- {"action":{"DeleteInput":{"nth":0}},"pause_ms":0}
