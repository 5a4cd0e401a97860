# A pruned orphan is not claimed to be up to date, and is upgraded when it is declared again.
frames: [CommandLine, Helm4, PlanFirst]
releases:
  - [DriftOff, Orphan]
  - [Orphan]
steps:
  - {do: HandDelete, release: 0, then: Rest}
  - {do: Reinstall, release: 0, then: Rest}
