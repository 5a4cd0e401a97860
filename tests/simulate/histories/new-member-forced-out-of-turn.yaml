# A request for a run reaches a new member only in its turn.
setup: {"collector_ms":50,"jitter":201,"kubelet_ms":2000,"latency_ms":60,"max_concurrent_jobs":10,"recurring":[20,{"Refuse":{"code":500,"count":1}}],"share_jobs":true,"slow_watches":[["Pods",2]]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[{"ClusterScope":true}],"target":"Home"}},"pause_ms":640}
- {"action":{"CreateRollout":{"at":["Trusted","a"],"defaults":[],"first":null,"over":"Cluster","waves":[{"settings":[]},{"settings":[]}]}},"pause_ms":0}
- {"action":{"EditDefaults":{"at":["Trusted","a"],"setting":{"FailsIn":2}}},"pause_ms":9387}
- {"action":{"EditDefaults":{"at":["Trusted","a"],"setting":{"Seconds":20}}},"pause_ms":6228}
- {"action":{"Force":{"at":["Trusted","a"],"token":"IfNeeded","what":"HelmPipeline"}},"pause_ms":3129}
