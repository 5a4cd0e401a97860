# A deleted pipeline's step is replaced by another pipeline's before the watch shows that it went.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":400,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[["HelmCharts",2]]}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"e","settings":[{"GivenAccount":true}],"starts_at_once":false,"target":"Home"}]}},"pause_ms":711}
- {"action":{"CreatePipeline":{"at":["Trusted","b"],"steps":[{"release":"d","settings":[{"GivenAccount":true}],"starts_at_once":false,"target":"Home"},{"release":"e","settings":[{"GivenAccount":true}],"starts_at_once":false,"target":"Home"}]}},"pause_ms":0}
- {"action":{"Sabotage":{"after":1,"fault":{"Crash":{"down_seconds":0,"is_carried_out":true}},"only_writes":false}},"pause_ms":421}
- {"action":{"Edit":{"at":["Trusted","d"],"setting":{"Values":1}}},"pause_ms":84}
- {"action":{"RenamePipeline":{"at":["Tenant","a"],"to":["Trusted","c"]}},"pause_ms":5958}
