# What the explorer and the simulator find today, by cause. Any other finding fails them.
# A finding has a cause if it matches one of the cause's signs: the same promise and check, and all that is `given`.
# docs/searching.md says how to add or remove one.

- name: secret-from-lookup
  cause: A diff shows what `lookup` read from a Secret.
  signs:
    - {promise: NoSecret, check: secret-shown, given: [SecretLookup, "in:plan", "secret:looked-up"]}

- name: branch-shadows-tag
  cause: A git name that is both a tag and a branch means the branch.
  signs:
    - {promise: AsHelm, check: object-differs, given: [GitShadowed, "kind:configmap"]}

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

- name: name-masked-as-a-value
  cause: The plan of an uninstall masks a word in an object's name, if one of the release's values is that word.
  signs:
    - {promise: OnlyThePlan, check: write-not-planned, given: [TextBlock, LayeredValues, "deed:deleted", "kind:configmap"]}
