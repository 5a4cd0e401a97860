# The first run of an inherited release in a tenant's namespace stops at its plan, and must write no seals.
frames: [Operator, Helm4, Tenant]
releases:
  - [Approval, Step, EachNamespace, Inherited]
steps: []
