# The new pipeline must make the step as soon as the old one has gone, or the next edit leaves its release to nobody.
frames: [Operator, Helm4]
releases:
  - [Step]
steps:
  - {do: RenamePipeline, release: 0, then: Hold}
  - {do: RenameRelease, release: 0, then: Rest}
