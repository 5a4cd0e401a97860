# The sweep finds a grant whose Job is deleted, and whose pod is about to start.
setup: {"collector_ms":20000,"jitter":336,"kubelet_ms":400,"latency_ms":10,"max_concurrent_jobs":10,"recurring":[8,"LoseAnswer"],"share_jobs":true,"slow_watches":[["Pods",2]]}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":["ValuesFromSecret"],"starts_at_once":false,"target":"Home"}]}},"pause_ms":1474}
- {"action":{"Create":{"at":["Trusted","c"],"release":null,"settings":["ValuesFromSecret"],"target":"Home"}},"pause_ms":3612}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":["ValuesFromSecret"],"target":"Home"}},"pause_ms":0}
- {"action":{"DeleteJob":{"nth":0}},"pause_ms":10170}
- {"action":{"Sabotage":{"after":5,"fault":{"Refuse":{"code":403,"count":3}},"only_writes":true}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":["ValuesFromSecret"],"target":"Away"}},"pause_ms":27}
- {"action":{"Sabotage":{"after":4,"fault":"LoseAnswer","only_writes":false}},"pause_ms":3988}
- {"action":{"Lag":{"seconds":1,"watch":"Jobs"}},"pause_ms":828}
- {"action":{"Restart":{"down_seconds":3}},"pause_ms":746}
- {"action":{"Restore":{"at":["Trusted","e"],"steps":"NotAtAll","what":"HelmChart"}},"pause_ms":295}
- {"action":{"Rename":{"at":["Trusted","e"],"to":["Trusted","e"]}},"pause_ms":2809}
- {"action":{"DeleteJob":{"nth":0}},"pause_ms":282}
