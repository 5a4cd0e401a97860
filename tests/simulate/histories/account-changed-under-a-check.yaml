# The account changes after a check's input was made and before its Job is. The check is given up.
setup: {"collector_ms":50,"jitter":255,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":false,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":0}
- {"action":{"Create":{"at":["Tenant","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":2896}
- {"action":{"Sabotage":{"after":19,"fault":"NeverAnswer","only_writes":true}},"pause_ms":317}
- {"action":{"Delete":{"at":["Trusted","b"],"cascade":"Background","what":"HelmChart"}},"pause_ms":1491}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[{"DependsOn":{"healthy":true,"name":"a"}}],"target":"Home"}},"pause_ms":21}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"GivenAccount":true}}},"pause_ms":6}
