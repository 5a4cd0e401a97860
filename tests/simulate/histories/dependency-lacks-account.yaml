# A dependency that is asked to look at its health has lost its account.
setup: {"collector_ms":50,"jitter":15,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":0}
- {"action":{"Create":{"at":["Tenant","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[{"DependsOn":{"healthy":true,"name":"a"}}],"target":"Home"}},"pause_ms":0}
- {"action":{"Edit":{"at":["Tenant","b"],"setting":{"GivenAccount":true}}},"pause_ms":0}
- {"action":{"Edit":{"at":["Trusted","b"],"setting":"ValuesFromSecret"}},"pause_ms":1053}
- {"action":{"DeleteAccount":{"home":"Trusted"}},"pause_ms":9}
- {"action":{"Rotate":{"nth":0}},"pause_ms":0}
