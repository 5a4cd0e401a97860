# The answer to the pipeline's write reaches the cache before an edit of what the step needs.
setup: {"collector_ms":3000,"jitter":652,"kubelet_ms":400,"latency_ms":60,"max_concurrent_jobs":2,"share_jobs":false}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"f","settings":[],"starts_at_once":false,"target":"Home"},{"release":"e","settings":[{"Approval":true}],"starts_at_once":false,"target":"Home"}]}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","d"],"release":null,"settings":[],"target":"Home"}},"pause_ms":1635}
- {"action":{"Lag":{"seconds":15,"watch":"HelmCharts"}},"pause_ms":0}
- {"action":{"Delete":{"at":["Trusted","d"],"cascade":"Background","what":"HelmChart"}},"pause_ms":19097}
- {"action":{"Edit":{"at":["Trusted","d"],"setting":"ValuesFromSecret"}},"pause_ms":441}
- {"action":{"Edit":{"at":["Trusted","f"],"setting":{"DependsOn":{"healthy":false,"name":"a"}}}},"pause_ms":0}
