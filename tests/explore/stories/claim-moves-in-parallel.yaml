# Two releases that run at once pass a claim on.
frames: [CommandLine, Helm4, Parallel]
releases:
  - [SharedClaim, HookJob]
  - [Workload]
steps:
  - {do: PassOn, release: 0, then: Rest}
