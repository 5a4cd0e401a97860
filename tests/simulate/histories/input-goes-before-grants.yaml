# A run is given up while the pod of its deleted, unrecorded Job is about to start. Its input goes before its grants.
setup: {"collector_ms":20000,"jitter":88,"kubelet_ms":2000,"latency_ms":60,"max_concurrent_jobs":2,"recurring":[21,"LoseAnswer"],"share_jobs":true,"slow_watches":[["Workloads",30],["Jobs",8],["Records",2]]}
steps:
- {"action":{"CreatePipeline":{"at":["Trusted","a"],"steps":[{"release":"e","settings":[],"starts_at_once":false,"target":"Home"},{"release":"g","settings":["FollowNewest"],"starts_at_once":false,"target":"Home"},{"release":"f","settings":["ValuesFromSecret"],"starts_at_once":true,"target":"Away"}]}},"pause_ms":10626}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"Values":1}}},"pause_ms":5156}
- {"action":{"Lag":{"seconds":15,"watch":"Records"}},"pause_ms":51301}
- {"action":{"RemoveStep":{"at":["Trusted","a"],"nth":2}},"pause_ms":1200}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"Rules":true}}},"pause_ms":1154}
- {"action":{"Edit":{"at":["Trusted","a"],"setting":{"Values":1}}},"pause_ms":6725}
- {"action":{"EditPipeline":{"at":["Trusted","a"],"setting":{"Dedicated":false}}},"pause_ms":0}
- {"action":{"CreatePipeline":{"at":["Trusted","b"],"steps":[{"release":"d","settings":[],"starts_at_once":false,"target":"Home"}]}},"pause_ms":17}
- {"action":{"Delete":{"at":["Trusted","a"],"cascade":"Foreground","what":"HelmChart"}},"pause_ms":2061}
- {"action":{"Edit":{"at":["Trusted","f"],"setting":{"Seconds":0}}},"pause_ms":672}
- {"action":{"DeleteJob":{"nth":0}},"pause_ms":0}
