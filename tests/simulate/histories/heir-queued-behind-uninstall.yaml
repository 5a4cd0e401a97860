# The heir changes its status in every pass, so the notice of the handover always conflicts.
setup: {"collector_ms":50,"jitter":86,"kubelet_ms":400,"latency_ms":60,"max_concurrent_jobs":1,"recurring":null,"share_jobs":true,"slow_watches":[]}
steps:
- {"action":{"Create":{"at":["Trusted","a"],"release":"e","settings":[],"target":"Home"}},"pause_ms":5548}
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"d","settings":[],"starts_at_once":false,"target":"Home"},{"release":"e","settings":[],"starts_at_once":false,"target":"Home"},{"release":"f","settings":[],"starts_at_once":false,"target":"Home"}]}},"pause_ms":1253}
- {"action":{"Edit":{"at":["Trusted","b"],"setting":{"Values":1}}},"pause_ms":8190}
- {"action":{"MoveStep":{"at":["Trusted","a"],"nth":2,"to":["Tenant","c"],"to_pipeline":false}},"pause_ms":1729}
- {"action":{"Delete":{"at":["Trusted","e"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
- {"action":{"Edit":{"at":["Trusted","f"],"setting":"Export"}},"pause_ms":1934}
- {"action":{"Sabotage":{"after":8,"fault":{"Refuse":{"code":403,"count":20}},"only_writes":false}},"pause_ms":0}
- {"action":{"Sabotage":{"after":13,"fault":{"Crash":{"down_seconds":0,"is_carried_out":true}},"only_writes":true}},"pause_ms":170}
- {"action":{"MoveStep":{"at":["Trusted","a"],"nth":1,"to":["Tenant","a"],"to_pipeline":false}},"pause_ms":6932}
- {"action":{"Sabotage":{"after":10,"fault":{"Crash":{"down_seconds":0,"is_carried_out":false}},"only_writes":true}},"pause_ms":502}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Foreground","what":"HelmPipeline"}},"pause_ms":0}
- {"action":{"Edit":{"at":["Tenant","a"],"setting":{"Values":1}}},"pause_ms":1188}
- {"action":{"Rename":{"at":["Trusted","b"],"to":["Trusted","b"]}},"pause_ms":658}
