# The Job is deleted while the operator is down, before its UID is in status. Its pod's report still counts.
setup: {"collector_ms":20000,"jitter":296,"kubelet_ms":400,"latency_ms":10,"max_concurrent_jobs":10,"recurring":[6,{"Refuse":{"code":500,"count":1}}],"share_jobs":true,"slow_watches":[["Inputs",30]]}
steps:
- {"action":{"Create":{"at":["Tenant","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":10443}
- {"action":{"Create":{"at":["Trusted","e"],"release":null,"settings":[],"target":"Home"}},"pause_ms":11776}
- {"action":{"Create":{"at":["Trusted","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":1690}
- {"action":{"LosePod":{"loss":"Deleted","nth":0}},"pause_ms":1380}
- {"action":{"Delete":{"at":["Tenant","a"],"cascade":"Background","what":"HelmChart"}},"pause_ms":0}
- {"action":{"Sabotage":{"after":15,"fault":{"Crash":{"down_seconds":3,"is_carried_out":false}},"only_writes":true}},"pause_ms":12002}
- {"action":{"Sabotage":{"after":16,"fault":{"Crash":{"down_seconds":3,"is_carried_out":false}},"only_writes":true}},"pause_ms":190}
- {"action":{"Edit":{"at":["Trusted","f"],"setting":{"Values":1}}},"pause_ms":9}
- {"action":{"Delete":{"at":["Trusted","b"],"cascade":"Foreground","what":"HelmChart"}},"pause_ms":7284}
- {"action":{"DeleteJob":{"nth":0}},"pause_ms":0}
