# The retry of a lost run must not take a version before a dependency that was added meanwhile.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":10,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":["FollowNewest"],"target":"Home"}},"pause_ms":1292}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"Values":1}}},"pause_ms":298}
- {"action":{"LosePod":{"loss":"Evicted","nth":0}},"pause_ms":0}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"DependsOnElsewhere":["Trusted","c"]}}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","c"],"release":null,"settings":["FollowNewest"],"target":"Home"}},"pause_ms":0}
