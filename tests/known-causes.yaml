# What the explorer and the simulator find today, by cause. Any other finding fails them.
# A finding has a cause if it matches one of the cause's signs: the same promise and check, and all that is `given`.
# docs/searching.md says how to add or remove one.

- name: timeout-deletes-hook
  cause: With the delete policy hook-failed, helm deletes a hook that outlasts `timeout` while it still runs.
  signs:
    - {promise: NothingLost, check: running-hook-deleted, given: [HookCleanup, SlowHook]}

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
    - {promise: TrueReports, check: healthy-but-not}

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

- name: large-record-unforeseen
  cause: "`plan` passes a release whose record cannot fit in a Secret."
  signs:
    - {promise: TrueReports, check: failure-unforeseen, given: [TooLarge, "reason:ReleaseTooLarge"]}

- name: secret-from-lookup
  cause: A diff shows what `lookup` read from a Secret.
  signs:
    - {promise: NoSecret, check: secret-shown, given: [SecretLookup, "in:plan", "as:base64"]}

- name: retries-trim-last-good
  cause: Runs that fail after helm has finished push the last revision that worked out of the history.
  signs:
    - {promise: ItEnds, check: last-good-trimmed}

- name: kept-job-fills-quota
  cause: The Jobs that the operator keeps for their logs take the last places of a quota.
  signs:
    - {promise: AsHelm, check: sound-run-failed, given: [OneJob, "reason:PodNotStarted"]}
    - {promise: ItEnds, check: sound-spec-not-ready, given: [OneJob]}
    - {promise: ItEnds, check: deletion-stuck, given: [OneJob]}

- name: script-namespace
  cause: On the command line, a script's kubectl acts in the context's namespace, and not in the release's.
  signs:
    - {promise: AsHelm, check: script-elsewhere}

- name: background-process-dies
  cause: What preInstall starts in the background has its output closed, and dies at its next line.
  signs:
    - {promise: AsHelm, check: sound-run-failed, given: [BackgroundScript, "reason:ScriptFailed"]}
    - {promise: AsHelm, check: sound-run-failed, given: [BackgroundScript, "reason:RolledBack"]}
    - {promise: ItEnds, check: sound-spec-not-ready, given: [BackgroundScript, "reason:ScriptFailed"]}
    - {promise: ItEnds, check: sound-spec-not-ready, given: [BackgroundScript, "reason:RolledBack"]}
    - {promise: TrueReports, check: last-words-missing, given: [BackgroundScript, "reason:ScriptFailed"]}

- name: branch-shadows-tag
  cause: A git name that is both a tag and a branch means the branch.
  signs:
    - {promise: AsHelm, check: object-differs, given: [GitShadowed, "kind:configmap"]}
