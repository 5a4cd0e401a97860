# Only a Job can see the release, and a quota refuses the first.
setup: {"collector_ms":50,"jitter":316,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":[20,"LoseAnswer"],"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"f","settings":[],"starts_at_once":false,"target":"Home"},{"release":"d","settings":[],"starts_at_once":false,"target":"RemoteCluster"}]}},"pause_ms":1057}
- {"action":{"EditPipeline":{"at":["Trusted","a"],"setting":{"Image":"Old"}}},"pause_ms":608}
- {"action":{"Restore":{"at":["Trusted","a"],"steps":"NotAtAll","what":"HelmPipeline"}},"pause_ms":0}
