# What `lookup` finds changes while a plan waits.
frames: [Operator, Helm4]
releases:
  - [Lookup, Random, Approval]
steps:
  - {do: Edit, release: 0, then: Hold}
  - {do: ChangeLookup, release: 0, then: Rest}
