# A rollback in a Job needs no approval, and holds when all are resumed. Each revision keeps its approver.
frames: [Operator, Helm4]
releases:
  - [Workload, Approval, HookJob]
  - [Needs, Step]
steps:
  - {do: Look, release: 0, then: Rest}
  - {do: Rollback, release: 0, then: Rest}
  - {do: SuspendAndResumeAll, release: 1, then: Rest}
  - {do: Resume, release: 0, then: Rest}
  - {do: SuspendAllBriefly, release: 0, then: Rest}
  - {do: RollbackLocally, release: 1, then: Rest}
  - {do: ReconcileAll, release: 0, then: Rest}
  - {do: Look, release: 0, then: Rest}
