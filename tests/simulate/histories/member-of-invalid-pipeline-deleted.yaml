# An invalid pipeline cannot tell that a member has left, so its release stays.
setup: {"collector_ms":50,"jitter":57,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[["Jobs",2]]}
steps:
- {"action":{"CreateRollout":{"at":["Trusted","a"],"defaults":[{"Window":"EveryOtherMinute"}],"first":null,"over":"Cluster","waves":[{"settings":[]}]}},"pause_ms":1602}
- {"action":{"EditDefaults":{"at":["Trusted","a"],"setting":{"Values":1}}},"pause_ms":468}
- {"action":{"EditDefaults":{"at":["Trusted","a"],"setting":{"After":{"name":"a","promotes":true,"soaks":false}}}},"pause_ms":6}
- {"action":{"DeleteData":{"nth":0}},"pause_ms":0}
- {"action":{"Delete":{"at":["Trusted","b"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
