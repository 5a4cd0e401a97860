# With a new CRD in crds/, `plan` still shows the object that waits for a CRD among the templates.
frames: [CommandLine, Helm4, PlanFirst]
releases:
  - [Widget, CrdTemplate]
steps: []
