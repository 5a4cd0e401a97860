# The HelmChart that a shared Job is being made for vanishes, and others join that Job.
setup: {"collector_ms":3000,"jitter":15,"kubelet_ms":400,"latency_ms":60,"max_concurrent_jobs":10,"share_jobs":true}
steps:
- {"action":{"CreatePipeline":{"at":["Tenant","a"],"steps":[{"release":"f","settings":[],"starts_at_once":false,"target":"Home"},{"release":"d","settings":[],"starts_at_once":false,"target":"Home"}]}},"pause_ms":11072}
- {"action":{"Edit":{"at":["Tenant","e"],"setting":{"Seconds":0}}},"pause_ms":243}
- {"action":{"Restore":{"at":["Trusted","b"],"steps":"WithoutOwner","what":"HelmPipeline"}},"pause_ms":0}
- {"action":{"Create":{"at":["Tenant","a"],"release":null,"settings":[],"target":"Home"}},"pause_ms":0}
