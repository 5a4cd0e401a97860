# A suspended HelmChart without status is deleted, and only a Job can see its release. It waits to be resumed.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[{"GivenAccount":true}],"starts_at_once":false,"target":"Home"}]}},"pause_ms":0}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Foreground","what":"HelmPipeline"}},"pause_ms":0}
- {"action":{"MoveStep":{"at":["Trusted","a"],"nth":0,"to":["Tenant","a"],"to_pipeline":true}},"pause_ms":3000}
- {"action":{"RemoveFinalizer":{"at":["Trusted","a"]}},"pause_ms":0}
- {"action":{"EditPipeline":{"at":["Trusted","a"],"setting":{"Suspend":true}}},"pause_ms":0}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Background","what":"HelmPipeline"}},"pause_ms":0}
