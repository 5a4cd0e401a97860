# With new CRDs, `plan` on Helm 4 still shows what `lookup` finds.
frames: [CommandLine, Helm4, PlanFirst]
releases:
  - [Widget, CrdTemplate, Lookup, WritingRenderer]
steps: []
