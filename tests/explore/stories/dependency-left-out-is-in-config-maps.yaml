# What is wrong with a dependency that the selector leaves out is no fault of the release that waits for it.
frames: [CommandLine, Helm4, PlanFirst, Selector]
releases:
  - [InConfigMaps]
  - [Needs]
steps:
  - {do: Edit, release: 1, then: Rest}
