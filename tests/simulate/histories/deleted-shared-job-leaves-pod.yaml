# A shared Job is deleted before status has it, and its pod starts all the same.
setup: {"collector_ms":3000,"jitter":136,"kubelet_ms":2000,"latency_ms":60,"max_concurrent_jobs":10,"recurring":null,"share_jobs":true,"slow_watches":[["Inputs",8]]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":0}
- {"action":{"Create":{"at":["Trusted","b"],"release":null,"settings":[{"GivenAccount":true}],"target":"Home"}},"pause_ms":11154}
- {"action":{"Sabotage":{"after":8,"fault":{"Crash":{"down_seconds":0,"is_carried_out":false}},"only_writes":false}},"pause_ms":217}
- {"action":{"Rename":{"at":["Trusted","b"],"to":["Trusted","c"]}},"pause_ms":36204}
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[],"starts_at_once":false,"target":"Home"},{"release":"e","settings":[],"starts_at_once":true,"target":"Home"}]}},"pause_ms":1414}
- {"action":{"Create":{"at":["Tenant","b"],"release":null,"settings":[{"ClusterScope":true}],"target":"Home"}},"pause_ms":1942}
- {"action":{"Create":{"at":["Tenant","c"],"release":null,"settings":[],"target":"Home"}},"pause_ms":54}
- {"action":{"Sabotage":{"after":9,"fault":{"Refuse":{"code":500,"count":3}},"only_writes":false}},"pause_ms":1132}
- {"action":{"DeleteJob":{"nth":1}},"pause_ms":681}
