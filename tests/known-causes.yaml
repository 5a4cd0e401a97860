# What the explorer and the simulator find today, by cause. Any other finding fails them.
# A finding has a cause if it matches one of the cause's signs. See docs/searching.md.
- name: taken-back-run-starts
  cause: A pod that has mounted its input starts that run, even if the operator has since taken it back.
  signs:
    - {promise: OneOwner, check: taken-back-run-started, given: [mounted-before]}
- name: ready-without-release
  cause: A HelmChart stays Ready when its release is gone; at most Drifted says so.
  signs:
    - {promise: TrueReports, check: ready-without-release, given: [removed-by-others]}
- name: health-is-not-live
  cause: Healthy is what the last run saw, however long ago.
  signs:
    - {promise: TrueReports, check: healthy-untrue, given: [changed-since-last-run]}
- name: restore-repeats-forced-run
  cause: Only status knows which force token was taken, so a restored HelmChart takes it again.
  signs:
    - {promise: OnlyThePlan, check: force-repeated, given: [restored]}
- name: lost-check-is-not-retried
  cause: An interval check that is lost while it upgrades leaves the HelmChart Ready.
  signs:
    - {promise: TrueReports, check: ready-with-other-revision, given: [written-by-check]}
