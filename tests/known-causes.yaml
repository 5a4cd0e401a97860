# What the explorer and the simulator find today, by cause. Any other finding fails them.
# A finding has a cause if it matches one of the cause's signs: the same promise and check, and all that is `given`.
# docs/searching.md says how to add or remove one.

- name: report-file-holds-last-release
  cause: With several releases, the file of --report holds the last one's report, though an earlier one failed.
  signs:
    - {promise: TrueReports, check: report-file-wrong, given: ["file:Succeeded"]}

- name: version-of-last-success
  cause: Status and `list` give the chart version of the last successful run, and not that of the deployed revision.
  signs:
    - {promise: TrueReports, check: listing-wrong, given: ["verb:list"]}

- name: reason-from-objects-words
  cause: The words in an unready custom resource's message choose the run's reason.
  signs:
    - {promise: TrueReports, check: reason-without-cause, given: [StuckWidget, "reason:ClusterUnreachable"]}

- name: health-is-not-live
  cause: Healthy is as old as the last run or check.
  signs:
    - {promise: TrueReports, check: healthy-but-not, given: [BreakPods]}
    - {promise: TrueReports, check: healthy-untrue, given: [changed-since-last-run]}

- name: missing-object-not-put-back
  cause: With unchanged inputs, a run looks at no object, and so calls a release up to date that lacks one.
  signs:
    - {promise: TrueReports, check: up-to-date-but-missing}
    - {promise: AsHelm, check: sound-run-failed, given: [HandDelete, Export, "reason:ExportFailed"]}
    - {promise: ItEnds, check: sound-spec-not-ready, given: [HandDelete, Export, "reason:ExportFailed"]}

- name: ready-without-release
  cause: A HelmChart stays Ready after plain helm has uninstalled its release.
  signs:
    - {promise: TrueReports, check: ready-but-gone, given: [PlainUninstall]}
    - {promise: TrueReports, check: ready-without-release, given: [removed-by-others]}

- name: secret-from-lookup
  cause: A diff shows what `lookup` read from a Secret.
  signs:
    - {promise: NoSecret, check: secret-shown, given: [SecretLookup, "in:plan", "secret:looked-up"]}

- name: kept-job-fills-quota
  cause: The Jobs that the operator keeps for their logs take the last places of a quota.
  signs:
    - {promise: AsHelm, check: sound-run-failed, given: [OneJob, "reason:PodNotStarted"]}
    - {promise: ItEnds, check: sound-spec-not-ready, given: [OneJob, "reason:PodNotStarted"]}
    - {promise: ItEnds, check: deletion-stuck, given: [OneJob, "reason:PodNotStarted"]}
    - {promise: ItEnds, check: deletion-stuck, given: [OneJob, "reason:DependencyNotReady"]}

- name: branch-shadows-tag
  cause: A git name that is both a tag and a branch means the branch.
  signs:
    - {promise: AsHelm, check: object-differs, given: [GitShadowed, "kind:configmap"]}

- name: generation-as-text
  cause: "`healthChecks` takes an old status for the current one where `observedGeneration` is text."
  signs:
    - {promise: TrueReports, check: done-before-ready, given: [TextGeneration]}

- name: kustomize-error-passed-on
  cause: Kustomize's error is printed with the password that it quotes.
  signs:
    - {promise: NoSecret, check: secret-shown, given: [Typo, "in:plan", "as:text", "secret:values"]}

- name: secret-escaped-by-template
  cause: A diff shows a password once a template has escaped it for a URL, or cut it short.
  signs:
    - {promise: NoSecret, check: secret-shown, given: [SecretInUrl, "in:plan", "as:text", "secret:values"]}

- name: new-password-in-pre-install
  cause: A password that the chart puts in a Secret is not yet masked when preInstall runs.
  signs:
    - {promise: NoSecret, check: secret-shown, given: [InlinePassword, "as:text", "secret:inline"]}

- name: crd-not-upgraded
  cause: A Job that may not write CRDs leaves the old one, and its HelmChart reads Ready.
  signs:
    - {promise: AsHelm, check: object-differs, given: [FewRights, "kind:customresourcedefinition"]}
    - {promise: AsHelm, check: object-differs, given: [FewRights, "kind:widget"]}
    - {promise: AsHelm, check: sound-run-failed, given: [FewRights, "reason:ApplyFailed"]}
    - {promise: ItEnds, check: sound-spec-not-ready, given: [FewRights, "reason:ApplyFailed"]}

- name: rollback-undone
  cause: Applying a manifest that says `suspend`, or a pipeline, undoes a rollback on request.
  signs:
    - {promise: OnlyThePlan, check: closed-gate-passed, given: [NotSuspended, "gate:rollback"]}
    - {promise: OnlyThePlan, check: closed-gate-passed, given: [Step, "gate:rollback"]}

- name: rolled-back-dependency-counts
  cause: A release that was rolled back on request still opens the gate for those that depend on it.
  signs:
    - {promise: OnlyThePlan, check: closed-gate-passed, given: ["gate:rolled-back-dependency"]}

- name: suspended-dependency-counts
  cause: On the command line, a suspended dependency counts as met, whatever is installed.
  signs:
    - {promise: OnlyThePlan, check: closed-gate-passed, given: [CommandLine, "gate:suspended-dependency"]}

- name: selector-breaks-chain
  cause: A dependency through a release that -l leaves out is forgotten.
  signs:
    - {promise: OnlyThePlan, check: closed-gate-passed, given: [Selector, "gate:indirect-dependency"]}

- name: hook-log-not-utf8
  cause: One byte that is not UTF-8 takes a failed hook's whole log out of the report.
  signs:
    - {promise: TrueReports, check: last-words-missing, given: [OddBytes, "reason:HookFailed"]}

- name: stderr-hides-last-words
  cause: All of a script's stderr is put after all of its stdout, so early warnings hide what it printed last.
  signs:
    - {promise: TrueReports, check: last-words-missing, given: [NoisyScript, "reason:ScriptFailed"]}

- name: restore-repeats-force
  cause: A HelmChart that is restored with a force token on it is forced again.
  signs:
    - {promise: OnlyThePlan, check: revision-unasked, given: [Force, Restore]}
    - {promise: OnlyThePlan, check: force-repeated, given: [restored]}

- name: refused-login-stalls
  cause: A login that is refused for a moment stalls a HelmChart for good.
  signs:
    - {promise: ItEnds, check: stalled-by-passing-trouble, given: [LoginRefused, "reason:Unauthorized"]}

- name: plan-misses-changed-export
  cause: "`plan` reads an export as it is, though the same run changes it."
  signs:
    - {promise: OnlyThePlan, check: write-not-planned, given: [Export, "kind:configmap", "plan:plan"]}
    - {promise: OnlyThePlan, check: write-not-planned, given: [Export, "kind:job", "plan:plan"]}
    - {promise: OnlyThePlan, check: value-not-planned, given: [Export, "kind:configmap", "plan:plan"]}

- name: corrected-but-not
  cause: A check says "corrected" of an object whose value a webhook has put back.
  signs:
    - {promise: TrueReports, check: corrected-but-not, given: [WebhookMutates]}

- name: lost-check-is-not-retried
  cause: An interval check that is lost while it upgrades leaves the HelmChart Ready.
  signs:
    - {promise: TrueReports, check: ready-with-other-revision, given: [written-by-check]}
    - {promise: TrueReports, check: ready-but-failed, given: [Follow]}
