# With deletionPolicy Orphan, nothing looked at the marker that --cascade=orphan had left without an owner.
frames: [Operator, Helm4]
releases:
  - [Orphan]
steps:
  - {do: RemoveAndOrphan, release: 0, then: Rest}
