# A wave that is under way cannot know of an edit that its watch has not shown.
setup: {"collector_ms":50,"jitter":0,"kubelet_ms":2000,"latency_ms":1,"max_concurrent_jobs":10,"recurring":null,"share_jobs":false,"slow_watches":[["HelmCharts",30],["Workloads",2],["HelmPipelines",8]]}
steps:
- {"action":{"CreateRollout":{"at":["Trusted","a"],"defaults":[],"first":{"release":"d","settings":[],"starts_at_once":false,"target":"Home"},"over":"Namespace","waves":[{"settings":[]},{"settings":[]}]}},"pause_ms":161739}
- {"action":{"EditDefaults":{"at":["Trusted","a"],"setting":"ValuesFromSecret"}},"pause_ms":4221}
- {"action":{"EditDefaults":{"at":["Trusted","a"],"setting":{"ClusterScope":false}}},"pause_ms":16059}
- {"action":{"Edit":{"at":["Trusted","b"],"setting":{"DependsOn":{"healthy":false,"name":"a"}}}},"pause_ms":0}
