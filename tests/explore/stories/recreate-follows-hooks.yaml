# A hook fails before an immutable object is recreated, and failed revisions are trimmed.
frames: [CommandLine, Helm3, PlanFirst]
releases:
  - [Immutable, Recreate, HookJob, ShortHistory]
steps:
  - {do: FailingHook, release: 0, then: Rest}
  - {do: KeepTrying, release: 0, then: Rest}
  - {do: Edit, release: 0, then: Rest}
