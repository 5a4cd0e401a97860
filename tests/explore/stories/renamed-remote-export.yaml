# The export of a release in another cluster was refused as someone else's once its HelmChart had another name.
frames: [CommandLine, Helm4]
releases:
  - [Export, KubeConfig]
steps:
  - {do: Move, release: 0, then: Rest}
