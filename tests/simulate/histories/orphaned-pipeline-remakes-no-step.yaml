# A pipeline that was deleted with --cascade=orphan made a missing step again, to uninstall its release.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[["HelmPipelines",2]]}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[{"GivenAccount":true}],"starts_at_once":false,"target":"Home"},{"release":"f","settings":[{"GivenAccount":true}],"starts_at_once":false,"target":"RemoteCluster"}]}},"pause_ms":0}
- {"action":{"Restart":{"down_seconds":0}},"pause_ms":1815}
- {"action":{"DeleteAccount":{"home":"Trusted"}},"pause_ms":0}
- {"action":{"Delete":{"at":["Trusted","e"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Orphan","what":"HelmPipeline"}},"pause_ms":0}
