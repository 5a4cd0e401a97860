# A restored member keeps its note of the last request for a run.
setup: {"collector_ms":50,"jitter":40,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"CreateRollout":{"at":["Trusted","a"],"defaults":[],"first":null,"over":"Namespace","waves":[{"settings":[]}]}},"pause_ms":2016}
- {"action":{"Force":{"at":["Trusted","a"],"token":"True","what":"HelmPipeline"}},"pause_ms":6000}
- {"action":{"Restore":{"at":["Trusted","a"],"steps":"WithoutOwner","what":"HelmPipeline"}},"pause_ms":0}
