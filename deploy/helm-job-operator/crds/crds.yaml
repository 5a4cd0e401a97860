---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmcharts.plugin-helm-chart.kloudlite.github.com
spec:
  group: plugin-helm-chart.kloudlite.github.com
  names:
    kind: HelmChart
    plural: helmcharts
    shortNames:
    - hchart
    singular: helmchart
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.chart.name
      name: Chart
      type: string
    - jsonPath: .status.shown.version
      name: Version
      type: string
    - jsonPath: .status.shown.revision
      name: Revision
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Healthy")].status
      name: Healthy
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      type: string
    - jsonPath: .spec.suspend
      name: Suspended
      type: boolean
    - jsonPath: .status.summary
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: One Helm release.
        properties:
          export:
            description: >-
              A Secret in the release's namespace, or with kubeConfig in the HelmChart's,
              written after each successful run.
            properties:
              template:
                description: >-
                  A Go template that gives a flat YAML map. It can call `secret "name/key"` and
                  `config "name/key"`.
                type: string
              viaSecret:
                description: The Secret's name.
                type: string
            type: object
          spec:
            properties:
              adopt:
                description: Take over objects or a release that belong to something else.
                type: boolean
              approval:
                description: "Automatic (default), or Manual: a change is planned first, and made once that plan is approved."
                enum:
                - Automatic
                - Manual
                type: string
              bootstrap:
                description: "Run before the cluster has a network: on the host's, on a node that is not Ready. In a trusted namespace."
                type: boolean
              chart:
                description: The chart to install.
                properties:
                  configMapRef:
                    description: A ConfigMap with the chart's archive (default key chart.tgz), in place of `url`.
                    properties:
                      key:
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  cosign:
                    description: The signature that an OCI chart must have.
                    properties:
                      identity:
                        description: The signer's e-mail address or URI. If it starts with ^, a regular expression.
                        type: string
                      issuer:
                        description: >-
                          The OIDC issuer that vouched for the identity. If it starts with ^, a regular
                          expression.
                        type: string
                      keyRef:
                        description: >-
                          A Secret with a public key. With no `key`, any of its keys that end in .pub
                          will do.
                        properties:
                          key:
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      trustedRootRef:
                        description: >-
                          A Secret with Sigstore's trusted root (default key trusted_root.json), in place
                          of fetching the public one.
                        properties:
                          key:
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  credentialHelper:
                    description: >-
                      Log in to the chart's OCI registry with the program docker-credential-NAME,
                      such as ecr-login.
                    type: string
                  digest:
                    description: SHA-256 of the chart archive, or of its OCI manifest; a mismatch is refused.
                    pattern: ^sha256:[0-9a-f]{64}$
                    type: string
                  git:
                    description: Take the chart from the git repository at `url`, over https, http or ssh.
                    properties:
                      path:
                        description: The chart's folder or archive. Default the repository's root.
                        type: string
                      ref:
                        description: >-
                          A branch, a tag or a commit. A branch that moves is followed as `upgradePolicy`
                          says.
                        type: string
                      semver:
                        description: A Helm range over the repository's tags, in place of `ref`.
                        type: string
                    type: object
                  insecureSkipTLSVerify:
                    description: Accept any certificate from the chart's source.
                    type: boolean
                  keyringRef:
                    description: >-
                      A Secret with a GPG keyring (default key pubring.gpg) that must verify the
                      chart's .prov file.
                    properties:
                      key:
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  name:
                    description: The chart's name; appended to an oci:// url. Omit it if the url names the chart.
                    type: string
                  passCredentials:
                    description: Send the login to other hosts that the repository's index names for the chart.
                    type: boolean
                  plainHTTP:
                    description: Reach an OCI registry without TLS.
                    type: boolean
                  secretRef:
                    description: |-
                      A Secret with username and password, .dockerconfigjson, ca.crt, or tls.crt and tls.key. For git, also
                      bearerToken, or identity and known_hosts.
                    properties:
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  upgradePolicy:
                    description: >-
                      OnChange (default) keeps the installed version while it satisfies `version`.
                      Newest follows the range.
                    enum:
                    - OnChange
                    - Newest
                    type: string
                  url:
                    description: >-
                      A repository, `oci://host/path`, a .tgz URL, or with `git` a git repository.
                      The command line also takes a path.
                    minLength: 1
                    type: string
                  valuesFiles:
                    description: >-
                      Values files inside the chart, which its .helmignore must not list. Later
                      entries win.
                    items:
                      type: string
                    maxItems: 100
                    type: array
                  version:
                    description: A version or a Helm range, in quotes. Absent means the latest.
                    type: string
                type: object
                x-kubernetes-validations:
                - message: url is required, or else configMapRef
                  rule: has(self.url) != has(self.configMapRef)
              chartHooks:
                description: Run the chart's hooks. Default true.
                type: boolean
              crds:
                description: How CRDs are applied.
                properties:
                  allowUnsafe:
                    description: Permit a change that drops a stored version or removes a field in use.
                    type: boolean
                  policy:
                    description: "For crds/ folders: Apply (default), Create only missing ones, or Skip."
                    enum:
                    - Apply
                    - Create
                    - Skip
                    type: string
                type: object
              decryption:
                description: Keys for values that sops has encrypted.
                properties:
                  secretRef:
                    description: A Secret whose keys hold age identities, or ssh keys with no passphrase.
                    properties:
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                type: object
              deletionPolicy:
                description: |-
                  Uninstall (default) removes the release with this object, but for its PersistentVolumeClaims and volumes.
                  Orphan leaves it.
                enum:
                - Uninstall
                - Orphan
                type: string
              dependsOn:
                description: HelmCharts that must be Ready first.
                items:
                  properties:
                    healthy:
                      description: Also wait for its Healthy condition.
                      type: boolean
                    healthyFor:
                      description: >-
                        Also wait until its current revision has been Healthy for this long without a
                        break, such as 2h.
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                    name:
                      description: The HelmChart's name.
                      type: string
                    namespace:
                      description: Default its own. Another needs a trusted namespace.
                      type: string
                    promote:
                      description: "Take exactly the chart that it runs: the version and the digest, or the commit. For one entry at most."
                      type: boolean
                  required:
                  - name
                  type: object
                type: array
              drift:
                description: What to do about changes made by hand.
                properties:
                  ignore:
                    description: >-
                      Fields that may differ from the release. Upgrades and rollbacks leave them
                      alone too.
                    items:
                      description: Fields that may differ from the release. An empty kind or name matches any.
                      properties:
                        kind:
                          description: Empty matches any.
                          type: string
                        name:
                          description: Empty matches any.
                          type: string
                        paths:
                          description: JSON pointers, such as /spec/replicas. None means the whole object.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                  mode:
                    description: Report (default), Correct or Ignore changes made by hand.
                    enum:
                    - Report
                    - Correct
                    - Ignore
                    type: string
                type: object
              enableDNS:
                description: Let templates look names up with getHostByName.
                type: boolean
              healthChecks:
                description: CEL expressions that say when objects of a kind are healthy.
                items:
                  description: >-
                    The object's top-level fields are the variables. The first true one of
                    inProgress, failed and current decides.
                  properties:
                    apiVersion:
                      description: Only its group counts.
                      type: string
                    current:
                      description: The object is healthy.
                      type: string
                    failed:
                      description: The object will not recover, so a wait ends at once.
                      type: string
                    inProgress:
                      description: The object is still being worked on.
                      type: string
                    kind:
                      description: Without it, every kind of the group that has no check of its own.
                      type: string
                  required:
                  - apiVersion
                  - current
                  type: object
                maxItems: 50
                type: array
              helmValues:
                description: Values, over helmValuesYAML.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              helmValuesYAML:
                description: >-
                  Values as text, over valuesFrom. Keeps `null`, which client-side kubectl apply
                  drops from helmValues.
                type: string
              interval:
                description: How often to look for drift and newer versions, such as 1h. Unset means never.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              jobVars:
                description: Settings of the Job's pod. None can weaken its security context.
                properties:
                  affinity:
                    description: As on a pod.
                    properties:
                      nodeAffinity:
                        description: Describes node affinity scheduling rules for the pod.
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                              expressions specified by this field, but it may choose a node that violates one or
                              more of the expressions. The node that is most preferred is the one with the
                              greatest sum of weights, i.e. for each node that meets all of the scheduling
                              requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                              compute a sum by iterating through the elements of this field and adding "weight"
                              to the sum if the node matches the corresponding matchExpressions; the node(s)
                              with the highest sum are the most preferred.
                            items:
                              description: >-
                                An empty preferred scheduling term matches all objects with implicit weight 0
                                (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is
                                also a no-op).
                              properties:
                                preference:
                                  description: A node selector term, associated with the corresponding weight.
                                  properties:
                                    matchExpressions:
                                      description: A list of node selector requirements by node's labels.
                                      items:
                                        description: >-
                                          A node selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              Represents a key's relationship to a set of values. Valid operators are In,
                                              NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: >-
                                              An array of string values. If the operator is In or NotIn, the values array
                                              must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                              be empty. If the operator is Gt or Lt, the values array must have a single
                                              element, which will be interpreted as an integer. This array is replaced during a
                                              strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      description: A list of node selector requirements by node's fields.
                                      items:
                                        description: >-
                                          A node selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              Represents a key's relationship to a set of values. Valid operators are In,
                                              NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: >-
                                              An array of string values. If the operator is In or NotIn, the values array
                                              must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                              be empty. If the operator is Gt or Lt, the values array must have a single
                                              element, which will be interpreted as an integer. This array is replaced during a
                                              strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  description: >-
                                    Weight associated with matching the corresponding nodeSelectorTerm, in the
                                    range 1-100.
                                  format: int32
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              If the affinity requirements specified by this field are not met at scheduling
                              time, the pod will not be scheduled onto the node. If the affinity requirements
                              specified by this field cease to be met at some point during pod execution (e.g.
                              due to an update), the system may or may not try to eventually evict the pod from
                              its node.
                            properties:
                              nodeSelectorTerms:
                                description: Required. A list of node selector terms. The terms are ORed.
                                items:
                                  description: >-
                                    A null or empty node selector term matches no objects. The requirements of them
                                    are ANDed. The TopologySelectorTerm type implements a subset of the
                                    NodeSelectorTerm.
                                  properties:
                                    matchExpressions:
                                      description: A list of node selector requirements by node's labels.
                                      items:
                                        description: >-
                                          A node selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              Represents a key's relationship to a set of values. Valid operators are In,
                                              NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: >-
                                              An array of string values. If the operator is In or NotIn, the values array
                                              must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                              be empty. If the operator is Gt or Lt, the values array must have a single
                                              element, which will be interpreted as an integer. This array is replaced during a
                                              strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      description: A list of node selector requirements by node's fields.
                                      items:
                                        description: >-
                                          A node selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              Represents a key's relationship to a set of values. Valid operators are In,
                                              NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: >-
                                              An array of string values. If the operator is In or NotIn, the values array
                                              must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                              be empty. If the operator is Gt or Lt, the values array must have a single
                                              element, which will be interpreted as an integer. This array is replaced during a
                                              strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        description: >-
                          Describes pod affinity scheduling rules (e.g. co-locate this pod in the same
                          node, zone, etc. as some other pod(s)).
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                              expressions specified by this field, but it may choose a node that violates one or
                              more of the expressions. The node that is most preferred is the one with the
                              greatest sum of weights, i.e. for each node that meets all of the scheduling
                              requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                              compute a sum by iterating through the elements of this field and adding "weight"
                              to the sum if the node has pods which matches the corresponding podAffinityTerm;
                              the node(s) with the highest sum are the most preferred.
                            items:
                              description: >-
                                The weights of all of the matched WeightedPodAffinityTerm fields are added
                                per-node to find the most preferred node(s)
                              properties:
                                podAffinityTerm:
                                  description: Required. A pod affinity term, associated with the corresponding weight.
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  description: >-
                                    weight associated with matching the corresponding podAffinityTerm, in the range
                                    1-100.
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              If the affinity requirements specified by this field are not met at scheduling
                              time, the pod will not be scheduled onto the node. If the affinity requirements
                              specified by this field cease to be met at some point during pod execution (e.g.
                              due to a pod label update), the system may or may not try to eventually evict the
                              pod from its node. When there are multiple elements, the lists of nodes
                              corresponding to each podAffinityTerm are intersected, i.e. all terms must be satisfied.
                            items:
                              description: >-
                                Defines a set of pods (namely those matching the labelSelector relative to the
                                given namespace(s)) that this pod should be co-located (affinity) or not
                                co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                value of the label with key <topologyKey> matches that of any node on which a pod
                                of the set of pods is running
                              properties:
                                labelSelector:
                                  description: >-
                                    A label query over a set of resources, in this case pods. If it's null, this
                                    PodAffinityTerm matches with no Pods.
                                  properties:
                                    matchExpressions:
                                      description: >-
                                        matchExpressions is a list of label selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: >-
                                          A label selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              operator represents a key's relationship to a set of values. Valid operators
                                              are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: >-
                                              values is an array of string values. If the operator is In or NotIn, the values
                                              array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                              array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                        matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                        "key", the operator is "In", and the values array contains only "value". The
                                        requirements are ANDed.
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  description: >-
                                    MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                    into consideration. The keys are used to lookup values from the incoming pod
                                    labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                    select the group of existing pods which pods will be taken into consideration for
                                    the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                    labels will be ignored. The default value is empty. The same key is forbidden to
                                    exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                    set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  description: >-
                                    MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                    into consideration. The keys are used to lookup values from the incoming pod
                                    labels, those key-value labels are merged with `labelSelector` as `key notin
                                    (value)` to select the group of existing pods which pods will be taken into
                                    consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                    incoming pod labels will be ignored. The default value is empty. The same key is
                                    forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                    cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  description: >-
                                    A label query over the set of namespaces that the term applies to. The term is
                                    applied to the union of the namespaces selected by this field and the ones listed
                                    in the namespaces field. null selector and null or empty namespaces list means
                                    "this pod's namespace". An empty selector ({}) matches all namespaces.
                                  properties:
                                    matchExpressions:
                                      description: >-
                                        matchExpressions is a list of label selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: >-
                                          A label selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              operator represents a key's relationship to a set of values. Valid operators
                                              are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: >-
                                              values is an array of string values. If the operator is In or NotIn, the values
                                              array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                              array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                        matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                        "key", the operator is "In", and the values array contains only "value". The
                                        requirements are ANDed.
                                      type: object
                                  type: object
                                namespaces:
                                  description: >-
                                    namespaces specifies a static list of namespace names that the term applies to.
                                    The term is applied to the union of the namespaces listed in this field and the
                                    ones selected by namespaceSelector. null or empty namespaces list and null
                                    namespaceSelector means "this pod's namespace".
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  description: >-
                                    This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                    the pods matching the labelSelector in the specified namespaces, where
                                    co-located is defined as running on a node whose value of the label with key topologyKey
                                    matches that of any node on which any of the selected pods is running. Empty
                                    topologyKey is not allowed.
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        description: >-
                          Describes pod anti-affinity scheduling rules (e.g. avoid putting this pod in
                          the same node, zone, etc. as some other pod(s)).
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              The scheduler will prefer to schedule pods to nodes that satisfy the
                              anti-affinity expressions specified by this field, but it may choose a node that violates
                              one or more of the expressions. The node that is most preferred is the one with
                              the greatest sum of weights, i.e. for each node that meets all of the scheduling
                              requirements (resource request, requiredDuringScheduling anti-affinity expressions,
                              etc.), compute a sum by iterating through the elements of this field and adding
                              "weight" to the sum if the node has pods which matches the corresponding
                              podAffinityTerm; the node(s) with the highest sum are the most preferred.
                            items:
                              description: >-
                                The weights of all of the matched WeightedPodAffinityTerm fields are added
                                per-node to find the most preferred node(s)
                              properties:
                                podAffinityTerm:
                                  description: Required. A pod affinity term, associated with the corresponding weight.
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  description: >-
                                    weight associated with matching the corresponding podAffinityTerm, in the range
                                    1-100.
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              If the anti-affinity requirements specified by this field are not met at
                              scheduling time, the pod will not be scheduled onto the node. If the anti-affinity
                              requirements specified by this field cease to be met at some point during pod
                              execution (e.g. due to a pod label update), the system may or may not try to eventually
                              evict the pod from its node. When there are multiple elements, the lists of nodes
                              corresponding to each podAffinityTerm are intersected, i.e. all terms must be
                              satisfied.
                            items:
                              description: >-
                                Defines a set of pods (namely those matching the labelSelector relative to the
                                given namespace(s)) that this pod should be co-located (affinity) or not
                                co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                value of the label with key <topologyKey> matches that of any node on which a pod
                                of the set of pods is running
                              properties:
                                labelSelector:
                                  description: >-
                                    A label query over a set of resources, in this case pods. If it's null, this
                                    PodAffinityTerm matches with no Pods.
                                  properties:
                                    matchExpressions:
                                      description: >-
                                        matchExpressions is a list of label selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: >-
                                          A label selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              operator represents a key's relationship to a set of values. Valid operators
                                              are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: >-
                                              values is an array of string values. If the operator is In or NotIn, the values
                                              array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                              array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                        matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                        "key", the operator is "In", and the values array contains only "value". The
                                        requirements are ANDed.
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  description: >-
                                    MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                    into consideration. The keys are used to lookup values from the incoming pod
                                    labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                    select the group of existing pods which pods will be taken into consideration for
                                    the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                    labels will be ignored. The default value is empty. The same key is forbidden to
                                    exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                    set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  description: >-
                                    MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                    into consideration. The keys are used to lookup values from the incoming pod
                                    labels, those key-value labels are merged with `labelSelector` as `key notin
                                    (value)` to select the group of existing pods which pods will be taken into
                                    consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                    incoming pod labels will be ignored. The default value is empty. The same key is
                                    forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                    cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  description: >-
                                    A label query over the set of namespaces that the term applies to. The term is
                                    applied to the union of the namespaces selected by this field and the ones listed
                                    in the namespaces field. null selector and null or empty namespaces list means
                                    "this pod's namespace". An empty selector ({}) matches all namespaces.
                                  properties:
                                    matchExpressions:
                                      description: >-
                                        matchExpressions is a list of label selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: >-
                                          A label selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              operator represents a key's relationship to a set of values. Valid operators
                                              are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: >-
                                              values is an array of string values. If the operator is In or NotIn, the values
                                              array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                              array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                        matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                        "key", the operator is "In", and the values array contains only "value". The
                                        requirements are ANDed.
                                      type: object
                                  type: object
                                namespaces:
                                  description: >-
                                    namespaces specifies a static list of namespace names that the term applies to.
                                    The term is applied to the union of the namespaces listed in this field and the
                                    ones selected by namespaceSelector. null or empty namespaces list and null
                                    namespaceSelector means "this pod's namespace".
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  description: >-
                                    This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                    the pods matching the labelSelector in the specified namespaces, where
                                    co-located is defined as running on a node whose value of the label with key topologyKey
                                    matches that of any node on which any of the selected pods is running. Empty
                                    topologyKey is not allowed.
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  annotations:
                    additionalProperties:
                      type: string
                    description: >-
                      For the Job and its pod. On GKE Autopilot, set
                      cluster-autoscaler.kubernetes.io/safe-to-evict to "true".
                    type: object
                  dedicated:
                    description: >-
                      Never share a Job with another HelmChart. The default is true with a script or
                      an exec post-renderer.
                    type: boolean
                  env:
                    description: As on a container.
                    items:
                      description: EnvVar represents an environment variable present in a Container.
                      properties:
                        name:
                          description: Name of the environment variable. Must be a C_IDENTIFIER.
                          type: string
                        value:
                          description: "Variable references $(VAR_NAME) are expanded using the previously defined environment variables in the container and any service environment variables. If a variable cannot be resolved, the reference in the input string will be unchanged. Double $$ are reduced to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e. \"$$(VAR_NAME)\" will produce the string literal \"$(VAR_NAME)\". Escaped references will never be expanded, regardless of whether the variable exists or not. Defaults to \"\"."
                          type: string
                        valueFrom:
                          description: >-
                            Source for the environment variable's value. Cannot be used if value is not
                            empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: The key to select.
                                  type: string
                                name:
                                  description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its key must be defined
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                            fieldRef:
                              description: "Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`, spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs."
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the specified API version.
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            resourceFieldRef:
                              description: "Selects a resource of the container: only resources limits and requests (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported."
                              properties:
                                containerName:
                                  description: "Container name: required for volumes, optional for env vars"
                                  type: string
                                divisor:
                                  description: Specifies the output format of the exposed resources, defaults to "1"
                                  x-kubernetes-int-or-string: true
                                resource:
                                  description: "Required: resource to select"
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must be a valid secret key.
                                  type: string
                                name:
                                  description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key must be defined
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  files:
                    description: Secrets and ConfigMaps whose keys become executable files under /files.
                    items:
                      description: Exactly one of a Secret and a ConfigMap.
                      properties:
                        configMapRef:
                          description: A ConfigMap.
                          properties:
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        secretRef:
                          description: Or a Secret.
                          properties:
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                      type: object
                    type: array
                  image:
                    description: An image with job-runner and helm on PATH. Build it FROM the runner's image.
                    type: string
                  imagePullSecrets:
                    description: As on a pod.
                    items:
                      properties:
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: For the Job and its pod.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: As on a pod.
                    type: object
                  priorityClassName:
                    description: As on a pod.
                    type: string
                  resources:
                    description: |-
                      Requests and limits, or cpu and memory with min and max. The default requests 50m and 64Mi, with a limit of
                      1Gi. Naming a resource drops its defaults.
                    properties:
                      cpu:
                        description: In place of requests and limits.
                        properties:
                          max:
                            description: The limit.
                            type: string
                          min:
                            description: The request.
                            type: string
                        type: object
                      limits:
                        additionalProperties:
                          description: >-
                            IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                            YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                            This allows you to have, for example, a JSON field that can accept a name or number.
                          x-kubernetes-int-or-string: true
                        description: As on a container.
                        type: object
                      memory:
                        description: As cpu.
                        properties:
                          max:
                            description: The limit.
                            type: string
                          min:
                            description: The request.
                            type: string
                        type: object
                      requests:
                        additionalProperties:
                          description: >-
                            IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                            YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                            This allows you to have, for example, a JSON field that can accept a name or number.
                          x-kubernetes-int-or-string: true
                        description: As on a container.
                        type: object
                    type: object
                  securityContext:
                    description: The pod's user and groups, where admission demands them. None may be 0.
                    properties:
                      fsGroup:
                        description: As on a pod.
                        format: int32
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      runAsGroup:
                        description: As on a pod.
                        format: int32
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      runAsUser:
                        description: Default the image's, or with runAsGroup 65532.
                        format: int32
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      supplementalGroups:
                        description: As on a pod.
                        items:
                          format: int32
                          maximum: 2147483647
                          minimum: 1
                          type: integer
                        type: array
                    type: object
                  tolerations:
                    description: As on a pod.
                    items:
                      description: >-
                        The pod this Toleration is attached to tolerates any taint that matches the
                        triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: >-
                            Effect indicates the taint effect to match. Empty means match all taint
                            effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: >-
                            Key is the taint key that the toleration applies to. Empty means match all
                            taint keys. If the key is empty, operator must be Exists; this combination means to
                            match all values and all keys.
                          type: string
                        operator:
                          description: >-
                            Operator represents a key's relationship to the value. Valid operators are
                            Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                            that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: >-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                            default, it is not set, which means tolerate the taint forever (do not evict). Zero
                            and negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: >-
                            Value is the taint value the toleration matches to. If the operator is Exists,
                            the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                type: object
              kubeConfig:
                description: Install in another cluster. Values, locks and the export stay in this one.
                properties:
                  secretRef:
                    description: >-
                      A Secret with a kubeconfig (default key value) that names no file and no
                      program.
                    properties:
                      key:
                        type: string
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                required:
                - secretRef
                type: object
              onFailure:
                description: >-
                  Keep (default) leaves a failed revision. Rollback returns to the last good one;
                  it never uninstalls.
                enum:
                - Keep
                - Rollback
                type: string
              postInstall:
                description: Bash, run after each install or upgrade.
                type: string
              postRenderers:
                description: Run in order on the rendered manifests.
                items:
                  description: Exactly one of patches, exec and imageLock.
                  properties:
                    exec:
                      description: A program that reads manifests on stdin and prints them on stdout.
                      properties:
                        command:
                          description: The program and its arguments. No shell reads them.
                          items:
                            type: string
                          minItems: 1
                          type: array
                      required:
                      - command
                      type: object
                    imageLock:
                      description: >-
                        An imgpkg ImagesLock or kbld Config, from exactly one of configMapRef,
                        secretRef, inline and path.
                      properties:
                        configMapRef:
                          description: The key defaults to images.yml.
                          properties:
                            key:
                              type: string
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        inline:
                          description: The lock as text.
                          type: string
                        path:
                          description: A file, relative to the manifest.
                          type: string
                        secretRef:
                          description: The key defaults to images.yml.
                          properties:
                            key:
                              type: string
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        strict:
                          description: Refuse an image that is neither locked nor a digest. Default true.
                          type: boolean
                      type: object
                    patches:
                      description: Kustomize's `patches`.
                      items:
                        properties:
                          patch:
                            description: A strategic-merge or JSON patch.
                            type: string
                          target:
                            description: "As in kustomize: group, version, kind, name, namespace, labelSelector and annotationSelector."
                            properties:
                              annotationSelector:
                                type: string
                              group:
                                type: string
                              kind:
                                type: string
                              labelSelector:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                              version:
                                type: string
                            type: object
                        required:
                        - patch
                        type: object
                      type: array
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of patches, exec and imageLock
                    rule: "(has(self.patches) ? 1 : 0) + (has(self.exec) ? 1 : 0) + (has(self.imageLock) ? 1 : 0) == 1"
                maxItems: 50
                type: array
              postUninstall:
                description: Bash, run after the uninstall.
                type: string
              preInstall:
                description: Bash, run before each install or upgrade.
                type: string
              preUninstall:
                description: Bash, run before the uninstall.
                type: string
              pruneVolumes:
                description: |-
                  Let an upgrade, a rollback or a removal delete the release's PersistentVolumeClaims and volumes. By
                  default they are kept.
                type: boolean
              rbac:
                description: What the operator grants to the Job's own account.
                properties:
                  rules:
                    description: Extra rules for the release's Role, in a trusted namespace.
                    items:
                      description: >-
                        PolicyRule holds information that describes a policy rule, but does not contain
                        information about who the rule applies to or which namespace the rule applies to.
                      properties:
                        apiGroups:
                          description: >-
                            APIGroups is the name of the APIGroup that contains the resources.  If multiple
                            API groups are specified, any action requested against one of the enumerated
                            resources in any API group will be allowed. "" represents the core API group and "*"
                            represents all API groups.
                          items:
                            type: string
                          type: array
                        nonResourceURLs:
                          description: >-
                            NonResourceURLs is a set of partial urls that a user should have access to.  *s
                            are allowed, but only as the full, final step in the path Since non-resource
                            URLs are not namespaced, this field is only applicable for ClusterRoles referenced
                            from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods"
                            or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                          items:
                            type: string
                          type: array
                        resourceNames:
                          description: >-
                            ResourceNames is an optional white list of names that the rule applies to.  An
                            empty set means that everything is allowed.
                          items:
                            type: string
                          type: array
                        resources:
                          description: >-
                            Resources is a list of resources this rule applies to. '*' represents all
                            resources.
                          items:
                            type: string
                          type: array
                        verbs:
                          description: >-
                            Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this
                            rule. '*' represents all verbs.
                          items:
                            type: string
                          type: array
                      required:
                      - verbs
                      type: object
                    type: array
                  scope:
                    description: >-
                      Namespace, or Cluster in a trusted namespace. Default the operator's
                      --default-scope.
                    enum:
                    - Namespace
                    - Cluster
                    type: string
                type: object
              recreate:
                description: Objects to delete and create again when an immutable field changes.
                items:
                  description: >-
                    Never a PersistentVolumeClaim, volume, CRD or Namespace. A StatefulSet keeps
                    its pods and claims.
                  properties:
                    kind:
                      description: Never a PersistentVolumeClaim, PersistentVolume, CRD or Namespace.
                      minLength: 1
                      type: string
                    name:
                      description: Absent means every object of the kind.
                      type: string
                  required:
                  - kind
                  type: object
                maxItems: 100
                type: array
              release:
                description: The name and namespace cannot be added, changed or removed later.
                properties:
                  createNamespace:
                    description: Create the namespace. No uninstall removes it.
                    type: boolean
                  description:
                    description: Of each new revision, as `helm history` shows it.
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: >-
                      Labels for the release's record, set without a new revision. The value "null"
                      removes one.
                    type: object
                  maxHistory:
                    description: Revisions to keep; 0 keeps all. Default $HELM_MAX_HISTORY, or 10.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  name:
                    description: Default metadata.name. At most 53 characters.
                    maxLength: 53
                    minLength: 1
                    type: string
                  namespace:
                    description: Default metadata.namespace.
                    maxLength: 63
                    minLength: 1
                    type: string
                type: object
              retries:
                description: Further runs after a retryable failure. Default 3.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              serverSide:
                description: |-
                  Apply on the server, which needs Helm 4. A change makes a revision. Unset keeps the way the release was
                  first applied.
                type: boolean
              serviceAccountName:
                description: Run as this account; the operator then grants nothing.
                type: string
              skipSchemaValidation:
                description: Do not check the values against the chart's schema.
                type: boolean
              suspend:
                description: Start no Jobs.
                type: boolean
              test:
                description: Run the chart's tests; a failure fails the run.
                type: boolean
              timeout:
                description: >-
                  The limit for each wait, hook, script and post-renderer, such as 90s. Default
                  5m.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              valuesFrom:
                description: Values from Secrets and ConfigMaps; later entries win.
                items:
                  description: Values from exactly one of a Secret, a ConfigMap and a file.
                  properties:
                    configMapRef:
                      description: As secretRef.
                      properties:
                        key:
                          type: string
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          type: string
                      required:
                      - name
                      type: object
                    optional:
                      description: Go on if the object, key or file is missing.
                      type: boolean
                    path:
                      description: >-
                        A file, relative to the manifest. For the command line only; `job-runner
                        manifests` makes an object of it.
                      type: string
                    secretRef:
                      description: The default key is values.yaml, and the default namespace the HelmChart's.
                      properties:
                        key:
                          type: string
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          type: string
                      required:
                      - name
                      type: object
                    targetPath:
                      description: >-
                        Put the key's text, as one string, at this path, such as db.hosts[0]. Wins over
                        all other values.
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of secretRef and configMapRef, or on the command line, path
                    rule: "(has(self.secretRef) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) + (has(self.path) ? 1 : 0) == 1"
                maxItems: 100
                type: array
              wait:
                description: >-
                  Wait until the release's objects are ready, and on uninstall until they are
                  gone. Default true.
                type: boolean
              waitForJobs:
                description: Also wait until Jobs have completed.
                type: boolean
              waitStrategy:
                description: "On Helm 4: Watcher (default), or Legacy to wait as Helm 3 does, and so for no custom resource."
                enum:
                - Watcher
                - Legacy
                type: string
              windows:
                description: >-
                  A change starts only inside an Allow window, if there is one, and never inside
                  a Deny window.
                items:
                  description: Either `schedule` and `duration`, or `from` and `until`.
                  properties:
                    duration:
                      description: For how long it then stays open, such as 6h.
                      type: string
                    from:
                      description: >-
                        When it opens once, such as 2027-12-20T00:00:00Z. Absent means that it has
                        opened.
                      type: string
                    kind:
                      description: Allow or Deny. Where they overlap, Deny wins.
                      enum:
                      - Allow
                      - Deny
                      type: string
                    reason:
                      description: Shown while a change waits for it.
                      type: string
                    schedule:
                      description: When it opens, as the five fields of cron, such as "0 9 * * 1-4".
                      type: string
                    timeZone:
                      description: Of the schedule, such as Europe/Berlin. Default UTC.
                      type: string
                    until:
                      description: When that ends. Absent means never.
                      type: string
                  required:
                  - kind
                  type: object
                maxItems: 20
                type: array
            required:
            - chart
            type: object
          status:
            default:
              observedGeneration: -1
            properties:
              apis:
                description: The APIs of those objects and hooks, as `apiVersion/Kind`.
                items:
                  type: string
                type: array
              approvedPrograms:
                description: "The programs that a Job may run under `approval: Manual` before its plan is approved."
                properties:
                  commands:
                    description: >-
                      Of the `exec` post-renderers, and the versions of objects that may hold
                      programs.
                    type: string
                  jobVars:
                    description: Of the image, variables, files and annotations.
                    type: string
                type: object
              changedAt:
                description: When the last run ended that changed the release. A soak starts no earlier.
                format: date-time
                type: string
              chart:
                description: >-
                  Of the revision that helm marks `deployed`. It has no version if there is none,
                  or that is not known.
                properties:
                  appVersion:
                    type: string
                  commit:
                    description: For a chart from git.
                    type: string
                  digest:
                    description: SHA-256 of the chart archive.
                    type: string
                  latestVersion:
                    description: The newest stable version at the source, as of the last interval check.
                    type: string
                  name:
                    type: string
                  revision:
                    description: "In status, and in a report's `deployed`: the revision that has this chart."
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  version:
                    type: string
                type: object
              cluster:
                description: "With `kubeConfig`: the cluster that has the release. A kubeconfig for another is refused."
                properties:
                  accessId:
                    description: Of the address and the certificate authority.
                    type: string
                  home:
                    description: The HelmChart's own cluster, as the release's records name it.
                    type: string
                  id:
                    description: Of the UID of kube-system.
                    type: string
                  namespaceId:
                    description: Of the UID of the release's namespace.
                    type: string
                  server:
                    description: The API server's address.
                    type: string
                type: object
              conditions:
                description: Ready, Reconciling, Stalled, JobCreated, JobCompleted, Healthy and Drifted.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              contentsRevision:
                description: The revision that `images` and `apis` are of. Absent while they are not known.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              followed:
                description: "With `upgradePolicy: Newest`: the version that waits."
                properties:
                  heldBack:
                    description: >-
                      A version or commit that waits for its dependencies, a soak, a window or its
                      turn.
                    type: string
                  heldSince:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  newestAt:
                    description: When the last run began that left no newer version in range.
                    format: date-time
                    type: string
                type: object
              forceToken:
                description: The last value of the force-reconcile annotation that started a run.
                type: string
              history:
                description: The last five runs, newest first, without checks that made no revision.
                items:
                  properties:
                    action:
                      enum:
                      - Apply
                      - Uninstall
                      - Check
                      - Rollback
                      type: string
                    approval:
                      description: The plan that it carried out, and who approved that.
                      properties:
                        by:
                          description: >-
                            The approver's name, as the API server knows it. Absent if the approval gave
                            none.
                          type: string
                        plan:
                          description: The id of the plan.
                          type: string
                        unverified:
                          description: >-
                            No admission policy has checked that name, so anyone who may edit the HelmChart
                            could have written it.
                          type: boolean
                      type: object
                    chartVersion:
                      type: string
                    finishedAt:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    jobName:
                      type: string
                    reason:
                      type: string
                    revision:
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    skippedWaits:
                      description: It was asked to wait for no soak and no window.
                      type: boolean
                  type: object
                type: array
              images:
                description: >-
                  The images in the objects and hooks of the deployed revision. A part that came
                  from a Secret is masked.
                items:
                  type: string
                type: array
              inherited:
                description: Kloudlite's operator ran this, and no run of ours has succeeded yet.
                type: boolean
              isReady:
                description: Whether Ready is True.
                type: boolean
              jobName:
                description: The Job of the newest run.
                type: string
              lacksRelease:
                description: The last run that looked found no deployed release.
                type: boolean
              lastApply:
                description: "While lastRun is a check: the result of the apply before it, which still stands."
                properties:
                  finishedAt:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  hasChanged:
                    description: >-
                      The run had changed something before it met a cause that otherwise changes
                      nothing.
                    type: boolean
                  message:
                    type: string
                  reason:
                    type: string
                  retryable:
                    type: boolean
                  succeeded:
                    type: boolean
                type: object
              lastCheck:
                description: What the last check of this revision found.
                properties:
                  finishedAt:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  hasChanged:
                    description: >-
                      The run had changed something before it met a cause that otherwise changes
                      nothing.
                    type: boolean
                  message:
                    type: string
                  reason:
                    type: string
                  retryable:
                    type: boolean
                  succeeded:
                    type: boolean
                type: object
              lastFailedJobName:
                description: The Job of the newest run that failed. It is kept for its logs.
                type: string
              lastHealth:
                description: >-
                  What a run last found of the release's objects. The Healthy condition adds what
                  has happened since.
                properties:
                  at:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  found:
                    properties:
                      healthy:
                        description: Absent if that cannot be told.
                        type: boolean
                      message:
                        description: Names the objects that are not, and the causes.
                        type: string
                      watch:
                        description: Set only in a Job.
                        properties:
                          isPartial:
                            description: Some of the others have a status that can change it, such as custom resources.
                            type: boolean
                          others:
                            description: The verdict on all else. Absent if that cannot be told.
                            type: boolean
                          workloads:
                            description: >-
                              Each is `Kind/name`, and then `/namespace` if that is not the release's. Absent
                              if they are too many.
                            items:
                              type: string
                            type: array
                        type: object
                    type: object
                  isMigrated:
                    description: It was taken from the condition that an earlier version of the operator wrote.
                    type: boolean
                  revision:
                    description: The release's newest revision then, if that is known.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                type: object
              lastReadyGeneration:
                description: The last generation that was Ready.
                format: int64
                type: integer
              lastRollbackRun:
                description: The number of the newest run that was to roll back.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              lastRun:
                description: The run that is under way, or ended last.
                properties:
                  action:
                    enum:
                    - Apply
                    - Uninstall
                    - Check
                    - Rollback
                    type: string
                  approval:
                    description: The plan that the run may carry out.
                    properties:
                      by:
                        description: The approver's name. Absent if the approval gave none.
                        type: string
                      isRetry:
                        description: An earlier run had this approval, and may have done a part of the plan.
                        type: boolean
                      plan:
                        description: >-
                          A change that has been worked out and not made. Its counts are written even
                          where they are 0.
                        properties:
                          create:
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          delete:
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          diffDigest:
                            description: A digest of the diff that is kept for `job-runner diff`.
                            type: string
                          digest:
                            description: A digest of those, the release and the effects.
                            type: string
                          environment:
                            description: "A digest of what no diff shows: the Job's files and variables, and the address of another cluster."
                            type: string
                          id:
                            description: What an approval names. The operator gives it, and never gives it again.
                            type: string
                          inputs:
                            description: A digest of the resolved chart, the values and the scripts.
                            type: string
                          programs:
                            description: >-
                              It is about the programs that the Job would run, and no Job has planned the
                              release yet.
                            type: boolean
                          revision:
                            description: The release's newest revision when the plan was made.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          update:
                            description: With the objects that are deleted and made again.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                        type: object
                      unverified:
                        description: No admission policy has checked that name.
                        type: boolean
                    type: object
                  clearedVersion:
                    description: "Set if dependencies take followed versions first: the one that they have had their turn at, or nothing."
                    type: string
                  corrections:
                    description: How many runs in a row, up to this one, undid a change made by hand.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  earlierFailure:
                    description: "For an uninstall: why the attempt before it failed."
                    properties:
                      finishedAt:
                        description: >-
                          Time is a wrapper around time.Time which supports correct marshaling to YAML
                          and JSON.  Wrappers are provided for many of the factory methods that the time
                          package offers.
                        format: date-time
                        type: string
                      hasChanged:
                        description: >-
                          The run had changed something before it met a cause that otherwise changes
                          nothing.
                        type: boolean
                      message:
                        type: string
                      reason:
                        type: string
                      retryable:
                        type: boolean
                      succeeded:
                        type: boolean
                    type: object
                  forced:
                    type: boolean
                  generation:
                    description: The HelmChart's generation when the run began.
                    format: int64
                    type: integer
                  hasGrants:
                    description: The run has rights that are revoked when it ends.
                    type: boolean
                  heldAt:
                    description: "For a rollback that has ended: the value that it gave the rolled-back-to annotation."
                    type: string
                  inherited:
                    description: The runner may take over what Kloudlite's operator left unmarked.
                    type: boolean
                  inputs:
                    description: A digest of what decides the release. A change starts a run.
                    type: string
                  jobSettings:
                    description: >-
                      A digest of the Job's rights, placement and limits. A change starts a run after
                      a failure.
                    type: string
                  jobUid:
                    description: Empty until the Job exists.
                    type: string
                  leavesOut:
                    description: What of `spec.jobVars` an uninstall or a rollback does without.
                    enum:
                    - Nothing
                    - Image
                    - Programs
                    type: string
                  number:
                    description: Counts every run of this HelmChart, from 1.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  onlyHealth:
                    description: A check that only looks at health, for a dependent that waits for it.
                    type: boolean
                  predecessors:
                    description: How many earlier owners had handed the release over when the run began.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  requested:
                    description: It was asked for, as by `job-runner reconcile`.
                    type: boolean
                  rereads:
                    description: The runner has been told that a referenced object was written.
                    type: boolean
                  result:
                    description: Absent while the run lasts.
                    properties:
                      finishedAt:
                        description: >-
                          Time is a wrapper around time.Time which supports correct marshaling to YAML
                          and JSON.  Wrappers are provided for many of the factory methods that the time
                          package offers.
                        format: date-time
                        type: string
                      hasChanged:
                        description: >-
                          The run had changed something before it met a cause that otherwise changes
                          nothing.
                        type: boolean
                      message:
                        type: string
                      reason:
                        type: string
                      retryable:
                        type: boolean
                      succeeded:
                        type: boolean
                    type: object
                  retry:
                    description: How many runs with the same digests failed before this one.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  rollback:
                    description: "For a rollback: what was asked for."
                    properties:
                      afterRun:
                        description: The number of that HelmChart's newest run then.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      allowUnsafeCrds:
                        type: boolean
                      id:
                        description: >-
                          Any text. It makes this another request than an earlier one with the same
                          options.
                        type: string
                      noHooks:
                        type: boolean
                      noWait:
                        type: boolean
                      pruneVolumes:
                        type: boolean
                      recreate:
                        items:
                          description: >-
                            Never a PersistentVolumeClaim, volume, CRD or Namespace. A StatefulSet keeps
                            its pods and claims.
                          properties:
                            kind:
                              description: Never a PersistentVolumeClaim, PersistentVolume, CRD or Namespace.
                              minLength: 1
                              type: string
                            name:
                              description: Absent means every object of the kind.
                              type: string
                          required:
                          - kind
                          type: object
                        type: array
                      revision:
                        description: Absent for the newest earlier revision that worked.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      timeout:
                        type: string
                      uid:
                        description: >-
                          The UID of the HelmChart that it was made for. With this, the request is not
                          carried out twice.
                        type: string
                      unlessRolledBack:
                        description: Do nothing if the newest revision is a rollback already.
                        type: boolean
                    type: object
                  rollbackPod:
                    description: "With `onFailure: Rollback`: a digest of what decides whether its pod can start and act."
                    type: string
                  sandboxed:
                    description: Its `exec` post-renderers are kept from the Job's token.
                    type: boolean
                  seenRecord:
                    description: "Under `approval: Manual`: the release's newest record when the run began."
                    type: string
                  shared:
                    description: Absent if the run has a Job of its own.
                    properties:
                      givenAt:
                        description: >-
                          Time is a wrapper around time.Time which supports correct marshaling to YAML
                          and JSON.  Wrappers are provided for many of the factory methods that the time
                          package offers.
                        format: date-time
                        type: string
                      hadCompany:
                        description: The run was lost in a Job that served others, so the cause may not be its own.
                        type: boolean
                      isFirst:
                        description: The Job was made for this run.
                        type: boolean
                      jobName:
                        type: string
                    type: object
                  skipsWaits:
                    description: It was asked to wait for no soak and no window.
                    type: boolean
                  spec:
                    description: The same, without the versions of referenced objects.
                    type: string
                  startedAt:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  superseded:
                    description: The runner has been told that a newer edit is waiting.
                    type: boolean
                type: object
              lastRunNumber:
                description: >-
                  The number of the last run, if that was a rollback that changed nothing, and so
                  is not `lastRun`.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              needsUninstall:
                description: A runner has started, so there may be a release to uninstall.
                type: boolean
              notifications:
                description: What has been told to the operator's receivers, and what is still to be.
                properties:
                  announced:
                    description: What has been announced, and still holds.
                    items:
                      properties:
                        key:
                          description: >-
                            What it is about, such as a plan or a spec. It is announced again when this
                            changes.
                          type: string
                        kind:
                          description: What was announced.
                          enum:
                          - awaiting-approval
                          - deployed
                          - failed
                          - unhealthy
                          - drifted
                          - halted
                          - recovered
                          type: string
                        step:
                          description: Of a pipeline.
                          type: string
                      type: object
                    type: array
                  count:
                    description: How many there have been.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  owner:
                    description: >-
                      The UID of the object. A status that is restored to another has no
                      notifications to send.
                    type: string
                  pending:
                    description: Those that a receiver has yet to get, oldest first.
                    items:
                      properties:
                        approval:
                          description: The approval that it went by.
                          properties:
                            by:
                              description: >-
                                The approver's name, as the API server knows it. Absent if the approval gave
                                none.
                              type: string
                            plan:
                              description: The id of the plan.
                              type: string
                            unverified:
                              description: >-
                                No admission policy has checked that name, so anyone who may edit the HelmChart
                                could have written it.
                              type: boolean
                          type: object
                        at:
                          description: When it happened.
                          format: date-time
                          type: string
                        chart:
                          description: The name of its chart.
                          type: string
                        command:
                          description: What to run next.
                          type: string
                        kind:
                          description: It ends the event's type.
                          enum:
                          - awaiting-approval
                          - deployed
                          - failed
                          - unhealthy
                          - drifted
                          - halted
                          - recovered
                          type: string
                        message:
                          description: The cause, in words.
                          type: string
                        number:
                          description: It counts the object's notices, and ends the event's id.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        plan:
                          description: The id of a plan that awaits approval.
                          type: string
                        problem:
                          description: "For a recovery: what has ended."
                          enum:
                          - awaiting-approval
                          - deployed
                          - failed
                          - unhealthy
                          - drifted
                          - halted
                          - recovered
                          type: string
                        reason:
                          description: The reason of the run or the condition.
                          type: string
                        receivers:
                          description: The names of the receivers that have yet to get it.
                          items:
                            type: string
                          type: array
                        revision:
                          description: The revision that was deployed.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        step:
                          description: Of a pipeline.
                          type: string
                        version:
                          description: The version of its chart.
                          type: string
                      type: object
                    type: array
                type: object
              observedGeneration:
                description: The generation that this status is about.
                format: int64
                type: integer
              orphanMarker:
                description: >-
                  The ControllerRevision that loses its owner if this HelmChart is deleted with
                  --cascade=orphan.
                type: string
              phase:
                description: SUCCEEDED if Ready, FAILED if Stalled, RUNNING during a Job, else PENDING.
                type: string
              plan:
                description: The id and the counts of a plan that awaits approval.
                properties:
                  create:
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  delete:
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  diffDigest:
                    description: A digest of the diff that is kept for `job-runner diff`.
                    type: string
                  digest:
                    description: A digest of those, the release and the effects.
                    type: string
                  environment:
                    description: "A digest of what no diff shows: the Job's files and variables, and the address of another cluster."
                    type: string
                  id:
                    description: What an approval names. The operator gives it, and never gives it again.
                    type: string
                  inputs:
                    description: A digest of the resolved chart, the values and the scripts.
                    type: string
                  programs:
                    description: >-
                      It is about the programs that the Job would run, and no Job has planned the
                      release yet.
                    type: boolean
                  revision:
                    description: The release's newest revision when the plan was made.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  update:
                    description: With the objects that are deleted and made again.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                type: object
              promoted:
                description: "With `promote`: the chart that the dependency runs, and that this one is to run."
                properties:
                  appVersion:
                    type: string
                  commit:
                    description: For a chart from git.
                    type: string
                  digest:
                    description: SHA-256 of the chart archive.
                    type: string
                  latestVersion:
                    description: The newest stable version at the source, as of the last interval check.
                    type: string
                  name:
                    type: string
                  revision:
                    description: "In status, and in a report's `deployed`: the revision that has this chart."
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  version:
                    type: string
                type: object
              readyTopic:
                description: >-
                  RunResult if Ready tells how the last run ended. Applying during a run that is
                  past its plan.
                enum:
                - Other
                - RunResult
                - Applying
                type: string
              release:
                description: The revision that the last run left.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                  revision:
                    description: The newest revision when the run ended; absent if there is none.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                type: object
              rollback:
                description: What has become of the request in the rollback annotation.
                properties:
                  earlierRun:
                    description: "While its run lasts: the one before. That is the last run again if the rollback changes nothing."
                    properties:
                      action:
                        enum:
                        - Apply
                        - Uninstall
                        - Check
                        - Rollback
                        type: string
                      approval:
                        description: The plan that the run may carry out.
                        properties:
                          by:
                            description: The approver's name. Absent if the approval gave none.
                            type: string
                          isRetry:
                            description: An earlier run had this approval, and may have done a part of the plan.
                            type: boolean
                          plan:
                            description: >-
                              A change that has been worked out and not made. Its counts are written even
                              where they are 0.
                            properties:
                              create:
                                format: int32
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                              delete:
                                format: int32
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                              diffDigest:
                                description: A digest of the diff that is kept for `job-runner diff`.
                                type: string
                              digest:
                                description: A digest of those, the release and the effects.
                                type: string
                              environment:
                                description: "A digest of what no diff shows: the Job's files and variables, and the address of another cluster."
                                type: string
                              id:
                                description: What an approval names. The operator gives it, and never gives it again.
                                type: string
                              inputs:
                                description: A digest of the resolved chart, the values and the scripts.
                                type: string
                              programs:
                                description: >-
                                  It is about the programs that the Job would run, and no Job has planned the
                                  release yet.
                                type: boolean
                              revision:
                                description: The release's newest revision when the plan was made.
                                format: int32
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                              update:
                                description: With the objects that are deleted and made again.
                                format: int32
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                            type: object
                          unverified:
                            description: No admission policy has checked that name.
                            type: boolean
                        type: object
                      clearedVersion:
                        description: "Set if dependencies take followed versions first: the one that they have had their turn at, or nothing."
                        type: string
                      corrections:
                        description: How many runs in a row, up to this one, undid a change made by hand.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      earlierFailure:
                        description: "For an uninstall: why the attempt before it failed."
                        properties:
                          finishedAt:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON.  Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            type: string
                          hasChanged:
                            description: >-
                              The run had changed something before it met a cause that otherwise changes
                              nothing.
                            type: boolean
                          message:
                            type: string
                          reason:
                            type: string
                          retryable:
                            type: boolean
                          succeeded:
                            type: boolean
                        type: object
                      forced:
                        type: boolean
                      generation:
                        description: The HelmChart's generation when the run began.
                        format: int64
                        type: integer
                      hasGrants:
                        description: The run has rights that are revoked when it ends.
                        type: boolean
                      heldAt:
                        description: "For a rollback that has ended: the value that it gave the rolled-back-to annotation."
                        type: string
                      inherited:
                        description: The runner may take over what Kloudlite's operator left unmarked.
                        type: boolean
                      inputs:
                        description: A digest of what decides the release. A change starts a run.
                        type: string
                      jobSettings:
                        description: >-
                          A digest of the Job's rights, placement and limits. A change starts a run after
                          a failure.
                        type: string
                      jobUid:
                        description: Empty until the Job exists.
                        type: string
                      leavesOut:
                        description: What of `spec.jobVars` an uninstall or a rollback does without.
                        enum:
                        - Nothing
                        - Image
                        - Programs
                        type: string
                      number:
                        description: Counts every run of this HelmChart, from 1.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      onlyHealth:
                        description: A check that only looks at health, for a dependent that waits for it.
                        type: boolean
                      predecessors:
                        description: How many earlier owners had handed the release over when the run began.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      requested:
                        description: It was asked for, as by `job-runner reconcile`.
                        type: boolean
                      rereads:
                        description: The runner has been told that a referenced object was written.
                        type: boolean
                      result:
                        description: Absent while the run lasts.
                        properties:
                          finishedAt:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON.  Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            type: string
                          hasChanged:
                            description: >-
                              The run had changed something before it met a cause that otherwise changes
                              nothing.
                            type: boolean
                          message:
                            type: string
                          reason:
                            type: string
                          retryable:
                            type: boolean
                          succeeded:
                            type: boolean
                        type: object
                      retry:
                        description: How many runs with the same digests failed before this one.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      rollback:
                        description: "For a rollback: what was asked for."
                        properties:
                          afterRun:
                            description: The number of that HelmChart's newest run then.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          allowUnsafeCrds:
                            type: boolean
                          id:
                            description: >-
                              Any text. It makes this another request than an earlier one with the same
                              options.
                            type: string
                          noHooks:
                            type: boolean
                          noWait:
                            type: boolean
                          pruneVolumes:
                            type: boolean
                          recreate:
                            items:
                              description: >-
                                Never a PersistentVolumeClaim, volume, CRD or Namespace. A StatefulSet keeps
                                its pods and claims.
                              properties:
                                kind:
                                  description: Never a PersistentVolumeClaim, PersistentVolume, CRD or Namespace.
                                  minLength: 1
                                  type: string
                                name:
                                  description: Absent means every object of the kind.
                                  type: string
                              required:
                              - kind
                              type: object
                            type: array
                          revision:
                            description: Absent for the newest earlier revision that worked.
                            format: int32
                            maximum: 2147483647
                            minimum: 0
                            type: integer
                          timeout:
                            type: string
                          uid:
                            description: >-
                              The UID of the HelmChart that it was made for. With this, the request is not
                              carried out twice.
                            type: string
                          unlessRolledBack:
                            description: Do nothing if the newest revision is a rollback already.
                            type: boolean
                        type: object
                      rollbackPod:
                        description: "With `onFailure: Rollback`: a digest of what decides whether its pod can start and act."
                        type: string
                      sandboxed:
                        description: Its `exec` post-renderers are kept from the Job's token.
                        type: boolean
                      seenRecord:
                        description: "Under `approval: Manual`: the release's newest record when the run began."
                        type: string
                      shared:
                        description: Absent if the run has a Job of its own.
                        properties:
                          givenAt:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON.  Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            type: string
                          hadCompany:
                            description: The run was lost in a Job that served others, so the cause may not be its own.
                            type: boolean
                          isFirst:
                            description: The Job was made for this run.
                            type: boolean
                          jobName:
                            type: string
                        type: object
                      skipsWaits:
                        description: It was asked to wait for no soak and no window.
                        type: boolean
                      spec:
                        description: The same, without the versions of referenced objects.
                        type: string
                      startedAt:
                        description: >-
                          Time is a wrapper around time.Time which supports correct marshaling to YAML
                          and JSON.  Wrappers are provided for many of the factory methods that the time
                          package offers.
                        format: date-time
                        type: string
                      superseded:
                        description: The runner has been told that a newer edit is waiting.
                        type: boolean
                    type: object
                  interruptedAt:
                    description: "Set if a run was applying when the request came: the revision that it began with."
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  result:
                    description: Absent until it has ended.
                    properties:
                      finishedAt:
                        description: >-
                          Time is a wrapper around time.Time which supports correct marshaling to YAML
                          and JSON.  Wrappers are provided for many of the factory methods that the time
                          package offers.
                        format: date-time
                        type: string
                      hasChanged:
                        description: >-
                          The run had changed something before it met a cause that otherwise changes
                          nothing.
                        type: boolean
                      message:
                        type: string
                      reason:
                        type: string
                      retryable:
                        type: boolean
                      succeeded:
                        type: boolean
                    type: object
                  revision:
                    description: The revision that it has returned to, or begun to.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  token:
                    description: A digest of the annotation's value.
                    type: string
                type: object
              rolledBackTo:
                description: The revision that a rollback on request returned to, until someone resumes it.
                type: string
              shown:
                description: >-
                  The version and the revision for `kubectl get`. They follow a change that
                  someone else makes.
                properties:
                  revision:
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  version:
                    type: string
                type: object
              skipRequest:
                description: The last request of `job-runner reconcile --now`.
                properties:
                  at:
                    description: When the operator first saw it.
                    format: date-time
                    type: string
                  generation:
                    description: The generation that it was made for.
                    format: int64
                    type: integer
                  token:
                    description: The value of the force-reconcile annotation.
                    type: string
                type: object
              summary:
                description: One short line, for `kubectl get`.
                type: string
              waiting:
                description: Set while a run that is due waits for dependencies.
                properties:
                  healthOf:
                    description: The dependencies whose health is to be looked at again, as `namespace/name`.
                    items:
                      type: string
                    type: array
                  since:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                type: object
              warnings:
                description: Of the run that made the revision or failed, with those of the API server.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: spec.release.name cannot be added, changed or removed; create another HelmChart
          rule: "(has(self.spec) && has(self.spec.release) && has(self.spec.release.name) ? self.spec.release.name : '') == (has(oldSelf.spec) && has(oldSelf.spec.release) && has(oldSelf.spec.release.name) ? oldSelf.spec.release.name : '')"
        - message: >-
            spec.release.namespace cannot be added, changed or removed; create another
            HelmChart
          rule: "(has(self.spec) && has(self.spec.release) && has(self.spec.release.__namespace__) ? self.spec.release.__namespace__ : '') == (has(oldSelf.spec) && has(oldSelf.spec.release) && has(oldSelf.spec.release.__namespace__) ? oldSelf.spec.release.__namespace__ : '')"
        - message: spec.kubeConfig cannot be added or removed; create another HelmChart
          rule: >-
            (has(self.spec) && has(self.spec.kubeConfig)) == (has(oldSelf.spec) &&
            has(oldSelf.spec.kubeConfig))
        - message: >-
            metadata.name is the release name and Helm allows 53 characters; set a shorter
            spec.release.name
          optionalOldSelf: true
          rule: >-
            oldSelf.hasValue() || size(self.metadata.name) <= 53 || (has(self.spec) &&
            has(self.spec.release) && has(self.spec.release.name))
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmpipelines.plugin-helm-chart.kloudlite.github.com
spec:
  group: plugin-helm-chart.kloudlite.github.com
  names:
    kind: HelmPipeline
    plural: helmpipelines
    shortNames:
    - hpipe
    singular: helmpipeline
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Healthy")].status
      name: Healthy
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      type: string
    - jsonPath: .spec.suspend
      name: Suspended
      type: boolean
    - jsonPath: .status.summary
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Helm releases that are installed in order and uninstalled in reverse.
        properties:
          spec:
            description: The steps, and defaults for them.
            properties:
              defaults:
                description: "Any field of a HelmChart's spec, for every step. A step's own wins: maps merge by key, and lists are taken whole."
                properties:
                  adopt:
                    description: Take over objects or a release that belong to something else.
                    type: boolean
                  approval:
                    description: "Automatic (default), or Manual: a change is planned first, and made once that plan is approved."
                    enum:
                    - Automatic
                    - Manual
                    type: string
                  bootstrap:
                    description: "Run before the cluster has a network: on the host's, on a node that is not Ready. In a trusted namespace."
                    type: boolean
                  chart:
                    description: The chart to install.
                    properties:
                      configMapRef:
                        description: A ConfigMap with the chart's archive (default key chart.tgz), in place of `url`.
                        properties:
                          key:
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      cosign:
                        description: The signature that an OCI chart must have.
                        properties:
                          identity:
                            description: The signer's e-mail address or URI. If it starts with ^, a regular expression.
                            type: string
                          issuer:
                            description: >-
                              The OIDC issuer that vouched for the identity. If it starts with ^, a regular
                              expression.
                            type: string
                          keyRef:
                            description: >-
                              A Secret with a public key. With no `key`, any of its keys that end in .pub
                              will do.
                            properties:
                              key:
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - name
                            type: object
                          trustedRootRef:
                            description: >-
                              A Secret with Sigstore's trusted root (default key trusted_root.json), in place
                              of fetching the public one.
                            properties:
                              key:
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - name
                            type: object
                        type: object
                      credentialHelper:
                        description: >-
                          Log in to the chart's OCI registry with the program docker-credential-NAME,
                          such as ecr-login.
                        type: string
                      digest:
                        description: SHA-256 of the chart archive, or of its OCI manifest; a mismatch is refused.
                        pattern: ^sha256:[0-9a-f]{64}$
                        type: string
                      git:
                        description: Take the chart from the git repository at `url`, over https, http or ssh.
                        properties:
                          path:
                            description: The chart's folder or archive. Default the repository's root.
                            type: string
                          ref:
                            description: >-
                              A branch, a tag or a commit. A branch that moves is followed as `upgradePolicy`
                              says.
                            type: string
                          semver:
                            description: A Helm range over the repository's tags, in place of `ref`.
                            type: string
                        type: object
                      insecureSkipTLSVerify:
                        description: Accept any certificate from the chart's source.
                        type: boolean
                      keyringRef:
                        description: >-
                          A Secret with a GPG keyring (default key pubring.gpg) that must verify the
                          chart's .prov file.
                        properties:
                          key:
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      name:
                        description: The chart's name; appended to an oci:// url. Omit it if the url names the chart.
                        type: string
                      passCredentials:
                        description: Send the login to other hosts that the repository's index names for the chart.
                        type: boolean
                      plainHTTP:
                        description: Reach an OCI registry without TLS.
                        type: boolean
                      secretRef:
                        description: |-
                          A Secret with username and password, .dockerconfigjson, ca.crt, or tls.crt and tls.key. For git, also
                          bearerToken, or identity and known_hosts.
                        properties:
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      upgradePolicy:
                        description: >-
                          OnChange (default) keeps the installed version while it satisfies `version`.
                          Newest follows the range.
                        enum:
                        - OnChange
                        - Newest
                        type: string
                      url:
                        description: >-
                          A repository, `oci://host/path`, a .tgz URL, or with `git` a git repository.
                          The command line also takes a path.
                        minLength: 1
                        type: string
                      valuesFiles:
                        description: >-
                          Values files inside the chart, which its .helmignore must not list. Later
                          entries win.
                        items:
                          type: string
                        maxItems: 100
                        type: array
                      version:
                        description: A version or a Helm range, in quotes. Absent means the latest.
                        type: string
                    type: object
                  chartHooks:
                    description: Run the chart's hooks. Default true.
                    type: boolean
                  crds:
                    description: How CRDs are applied.
                    properties:
                      allowUnsafe:
                        description: Permit a change that drops a stored version or removes a field in use.
                        type: boolean
                      policy:
                        description: "For crds/ folders: Apply (default), Create only missing ones, or Skip."
                        enum:
                        - Apply
                        - Create
                        - Skip
                        type: string
                    type: object
                  decryption:
                    description: Keys for values that sops has encrypted.
                    properties:
                      secretRef:
                        description: A Secret whose keys hold age identities, or ssh keys with no passphrase.
                        properties:
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                  deletionPolicy:
                    description: |-
                      Uninstall (default) removes the release with this object, but for its PersistentVolumeClaims and volumes.
                      Orphan leaves it.
                    enum:
                    - Uninstall
                    - Orphan
                    type: string
                  dependsOn:
                    description: HelmCharts that must be Ready first.
                    items:
                      properties:
                        healthy:
                          description: Also wait for its Healthy condition.
                          type: boolean
                        healthyFor:
                          description: >-
                            Also wait until its current revision has been Healthy for this long without a
                            break, such as 2h.
                          pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                          type: string
                        name:
                          description: The HelmChart's name.
                          type: string
                        namespace:
                          description: Default its own. Another needs a trusted namespace.
                          type: string
                        promote:
                          description: "Take exactly the chart that it runs: the version and the digest, or the commit. For one entry at most."
                          type: boolean
                      required:
                      - name
                      type: object
                    type: array
                  drift:
                    description: What to do about changes made by hand.
                    properties:
                      ignore:
                        description: >-
                          Fields that may differ from the release. Upgrades and rollbacks leave them
                          alone too.
                        items:
                          description: Fields that may differ from the release. An empty kind or name matches any.
                          properties:
                            kind:
                              description: Empty matches any.
                              type: string
                            name:
                              description: Empty matches any.
                              type: string
                            paths:
                              description: JSON pointers, such as /spec/replicas. None means the whole object.
                              items:
                                type: string
                              type: array
                          type: object
                        type: array
                      mode:
                        description: Report (default), Correct or Ignore changes made by hand.
                        enum:
                        - Report
                        - Correct
                        - Ignore
                        type: string
                    type: object
                  enableDNS:
                    description: Let templates look names up with getHostByName.
                    type: boolean
                  healthChecks:
                    description: CEL expressions that say when objects of a kind are healthy.
                    items:
                      description: >-
                        The object's top-level fields are the variables. The first true one of
                        inProgress, failed and current decides.
                      properties:
                        apiVersion:
                          description: Only its group counts.
                          type: string
                        current:
                          description: The object is healthy.
                          type: string
                        failed:
                          description: The object will not recover, so a wait ends at once.
                          type: string
                        inProgress:
                          description: The object is still being worked on.
                          type: string
                        kind:
                          description: Without it, every kind of the group that has no check of its own.
                          type: string
                      required:
                      - apiVersion
                      - current
                      type: object
                    maxItems: 50
                    type: array
                  helmValues:
                    description: Values, over helmValuesYAML.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  helmValuesYAML:
                    description: >-
                      Values as text, over valuesFrom. Keeps `null`, which client-side kubectl apply
                      drops from helmValues.
                    type: string
                  interval:
                    description: How often to look for drift and newer versions, such as 1h. Unset means never.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  jobVars:
                    description: Settings of the Job's pod. None can weaken its security context.
                    properties:
                      affinity:
                        description: As on a pod.
                        properties:
                          nodeAffinity:
                            description: Describes node affinity scheduling rules for the pod.
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                  expressions specified by this field, but it may choose a node that violates one or
                                  more of the expressions. The node that is most preferred is the one with the
                                  greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                  compute a sum by iterating through the elements of this field and adding "weight"
                                  to the sum if the node matches the corresponding matchExpressions; the node(s)
                                  with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    An empty preferred scheduling term matches all objects with implicit weight 0
                                    (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is
                                    also a no-op).
                                  properties:
                                    preference:
                                      description: A node selector term, associated with the corresponding weight.
                                      properties:
                                        matchExpressions:
                                          description: A list of node selector requirements by node's labels.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          description: A list of node selector requirements by node's fields.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    weight:
                                      description: >-
                                        Weight associated with matching the corresponding nodeSelectorTerm, in the
                                        range 1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - preference
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the affinity requirements specified by this field are not met at scheduling
                                  time, the pod will not be scheduled onto the node. If the affinity requirements
                                  specified by this field cease to be met at some point during pod execution (e.g.
                                  due to an update), the system may or may not try to eventually evict the pod from
                                  its node.
                                properties:
                                  nodeSelectorTerms:
                                    description: Required. A list of node selector terms. The terms are ORed.
                                    items:
                                      description: >-
                                        A null or empty node selector term matches no objects. The requirements of them
                                        are ANDed. The TopologySelectorTerm type implements a subset of the
                                        NodeSelectorTerm.
                                      properties:
                                        matchExpressions:
                                          description: A list of node selector requirements by node's labels.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchFields:
                                          description: A list of node selector requirements by node's fields.
                                          items:
                                            description: >-
                                              A node selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: The label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  Represents a key's relationship to a set of values. Valid operators are In,
                                                  NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                type: string
                                              values:
                                                description: >-
                                                  An array of string values. If the operator is In or NotIn, the values array
                                                  must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                  be empty. If the operator is Gt or Lt, the values array must have a single
                                                  element, which will be interpreted as an integer. This array is replaced during a
                                                  strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                      type: object
                                    type: array
                                required:
                                - nodeSelectorTerms
                                type: object
                            type: object
                          podAffinity:
                            description: >-
                              Describes pod affinity scheduling rules (e.g. co-locate this pod in the same
                              node, zone, etc. as some other pod(s)).
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                  expressions specified by this field, but it may choose a node that violates one or
                                  more of the expressions. The node that is most preferred is the one with the
                                  greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                  compute a sum by iterating through the elements of this field and adding "weight"
                                  to the sum if the node has pods which matches the corresponding podAffinityTerm;
                                  the node(s) with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    The weights of all of the matched WeightedPodAffinityTerm fields are added
                                    per-node to find the most preferred node(s)
                                  properties:
                                    podAffinityTerm:
                                      description: Required. A pod affinity term, associated with the corresponding weight.
                                      properties:
                                        labelSelector:
                                          description: >-
                                            A label query over a set of resources, in this case pods. If it's null, this
                                            PodAffinityTerm matches with no Pods.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          description: >-
                                            MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                            select the group of existing pods which pods will be taken into consideration for
                                            the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                            labels will be ignored. The default value is empty. The same key is forbidden to
                                            exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                            set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          description: >-
                                            MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key notin
                                            (value)` to select the group of existing pods which pods will be taken into
                                            consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                            incoming pod labels will be ignored. The default value is empty. The same key is
                                            forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                            cannot be set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          description: >-
                                            A label query over the set of namespaces that the term applies to. The term is
                                            applied to the union of the namespaces selected by this field and the ones listed
                                            in the namespaces field. null selector and null or empty namespaces list means
                                            "this pod's namespace". An empty selector ({}) matches all namespaces.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                        namespaces:
                                          description: >-
                                            namespaces specifies a static list of namespace names that the term applies to.
                                            The term is applied to the union of the namespaces listed in this field and the
                                            ones selected by namespaceSelector. null or empty namespaces list and null
                                            namespaceSelector means "this pod's namespace".
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          description: >-
                                            This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                            the pods matching the labelSelector in the specified namespaces, where
                                            co-located is defined as running on a node whose value of the label with key topologyKey
                                            matches that of any node on which any of the selected pods is running. Empty
                                            topologyKey is not allowed.
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      description: >-
                                        weight associated with matching the corresponding podAffinityTerm, in the range
                                        1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the affinity requirements specified by this field are not met at scheduling
                                  time, the pod will not be scheduled onto the node. If the affinity requirements
                                  specified by this field cease to be met at some point during pod execution (e.g.
                                  due to a pod label update), the system may or may not try to eventually evict the
                                  pod from its node. When there are multiple elements, the lists of nodes
                                  corresponding to each podAffinityTerm are intersected, i.e. all terms must be satisfied.
                                items:
                                  description: >-
                                    Defines a set of pods (namely those matching the labelSelector relative to the
                                    given namespace(s)) that this pod should be co-located (affinity) or not
                                    co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                    value of the label with key <topologyKey> matches that of any node on which a pod
                                    of the set of pods is running
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                          podAntiAffinity:
                            description: >-
                              Describes pod anti-affinity scheduling rules (e.g. avoid putting this pod in
                              the same node, zone, etc. as some other pod(s)).
                            properties:
                              preferredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  The scheduler will prefer to schedule pods to nodes that satisfy the
                                  anti-affinity expressions specified by this field, but it may choose a node that violates
                                  one or more of the expressions. The node that is most preferred is the one with
                                  the greatest sum of weights, i.e. for each node that meets all of the scheduling
                                  requirements (resource request, requiredDuringScheduling anti-affinity expressions,
                                  etc.), compute a sum by iterating through the elements of this field and adding
                                  "weight" to the sum if the node has pods which matches the corresponding
                                  podAffinityTerm; the node(s) with the highest sum are the most preferred.
                                items:
                                  description: >-
                                    The weights of all of the matched WeightedPodAffinityTerm fields are added
                                    per-node to find the most preferred node(s)
                                  properties:
                                    podAffinityTerm:
                                      description: Required. A pod affinity term, associated with the corresponding weight.
                                      properties:
                                        labelSelector:
                                          description: >-
                                            A label query over a set of resources, in this case pods. If it's null, this
                                            PodAffinityTerm matches with no Pods.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                        matchLabelKeys:
                                          description: >-
                                            MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                            select the group of existing pods which pods will be taken into consideration for
                                            the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                            labels will be ignored. The default value is empty. The same key is forbidden to
                                            exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                            set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                        mismatchLabelKeys:
                                          description: >-
                                            MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                            into consideration. The keys are used to lookup values from the incoming pod
                                            labels, those key-value labels are merged with `labelSelector` as `key notin
                                            (value)` to select the group of existing pods which pods will be taken into
                                            consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                            incoming pod labels will be ignored. The default value is empty. The same key is
                                            forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                            cannot be set when labelSelector isn't set.
                                          items:
                                            type: string
                                          type: array
                                        namespaceSelector:
                                          description: >-
                                            A label query over the set of namespaces that the term applies to. The term is
                                            applied to the union of the namespaces selected by this field and the ones listed
                                            in the namespaces field. null selector and null or empty namespaces list means
                                            "this pod's namespace". An empty selector ({}) matches all namespaces.
                                          properties:
                                            matchExpressions:
                                              description: >-
                                                matchExpressions is a list of label selector requirements. The requirements are
                                                ANDed.
                                              items:
                                                description: >-
                                                  A label selector requirement is a selector that contains values, a key, and an
                                                  operator that relates the key and values.
                                                properties:
                                                  key:
                                                    description: key is the label key that the selector applies to.
                                                    type: string
                                                  operator:
                                                    description: >-
                                                      operator represents a key's relationship to a set of values. Valid operators
                                                      are In, NotIn, Exists and DoesNotExist.
                                                    type: string
                                                  values:
                                                    description: >-
                                                      values is an array of string values. If the operator is In or NotIn, the values
                                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                      array must be empty. This array is replaced during a strategic merge patch.
                                                    items:
                                                      type: string
                                                    type: array
                                                required:
                                                - key
                                                - operator
                                                type: object
                                              type: array
                                            matchLabels:
                                              additionalProperties:
                                                type: string
                                              description: >-
                                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                "key", the operator is "In", and the values array contains only "value". The
                                                requirements are ANDed.
                                              type: object
                                          type: object
                                        namespaces:
                                          description: >-
                                            namespaces specifies a static list of namespace names that the term applies to.
                                            The term is applied to the union of the namespaces listed in this field and the
                                            ones selected by namespaceSelector. null or empty namespaces list and null
                                            namespaceSelector means "this pod's namespace".
                                          items:
                                            type: string
                                          type: array
                                        topologyKey:
                                          description: >-
                                            This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                            the pods matching the labelSelector in the specified namespaces, where
                                            co-located is defined as running on a node whose value of the label with key topologyKey
                                            matches that of any node on which any of the selected pods is running. Empty
                                            topologyKey is not allowed.
                                          type: string
                                      required:
                                      - topologyKey
                                      type: object
                                    weight:
                                      description: >-
                                        weight associated with matching the corresponding podAffinityTerm, in the range
                                        1-100.
                                      format: int32
                                      type: integer
                                  required:
                                  - podAffinityTerm
                                  - weight
                                  type: object
                                type: array
                              requiredDuringSchedulingIgnoredDuringExecution:
                                description: >-
                                  If the anti-affinity requirements specified by this field are not met at
                                  scheduling time, the pod will not be scheduled onto the node. If the anti-affinity
                                  requirements specified by this field cease to be met at some point during pod
                                  execution (e.g. due to a pod label update), the system may or may not try to eventually
                                  evict the pod from its node. When there are multiple elements, the lists of nodes
                                  corresponding to each podAffinityTerm are intersected, i.e. all terms must be
                                  satisfied.
                                items:
                                  description: >-
                                    Defines a set of pods (namely those matching the labelSelector relative to the
                                    given namespace(s)) that this pod should be co-located (affinity) or not
                                    co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                    value of the label with key <topologyKey> matches that of any node on which a pod
                                    of the set of pods is running
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                type: array
                            type: object
                        type: object
                      annotations:
                        additionalProperties:
                          type: string
                        description: >-
                          For the Job and its pod. On GKE Autopilot, set
                          cluster-autoscaler.kubernetes.io/safe-to-evict to "true".
                        type: object
                      dedicated:
                        description: >-
                          Never share a Job with another HelmChart. The default is true with a script or
                          an exec post-renderer.
                        type: boolean
                      env:
                        description: As on a container.
                        items:
                          description: EnvVar represents an environment variable present in a Container.
                          properties:
                            name:
                              description: Name of the environment variable. Must be a C_IDENTIFIER.
                              type: string
                            value:
                              description: "Variable references $(VAR_NAME) are expanded using the previously defined environment variables in the container and any service environment variables. If a variable cannot be resolved, the reference in the input string will be unchanged. Double $$ are reduced to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e. \"$$(VAR_NAME)\" will produce the string literal \"$(VAR_NAME)\". Escaped references will never be expanded, regardless of whether the variable exists or not. Defaults to \"\"."
                              type: string
                            valueFrom:
                              description: >-
                                Source for the environment variable's value. Cannot be used if value is not
                                empty.
                              properties:
                                configMapKeyRef:
                                  description: Selects a key of a ConfigMap.
                                  properties:
                                    key:
                                      description: The key to select.
                                      type: string
                                    name:
                                      description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                      type: string
                                    optional:
                                      description: Specify whether the ConfigMap or its key must be defined
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                                fieldRef:
                                  description: "Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`, spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs."
                                  properties:
                                    apiVersion:
                                      description: Version of the schema the FieldPath is written in terms of, defaults to "v1".
                                      type: string
                                    fieldPath:
                                      description: Path of the field to select in the specified API version.
                                      type: string
                                  required:
                                  - fieldPath
                                  type: object
                                resourceFieldRef:
                                  description: "Selects a resource of the container: only resources limits and requests (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported."
                                  properties:
                                    containerName:
                                      description: "Container name: required for volumes, optional for env vars"
                                      type: string
                                    divisor:
                                      description: Specifies the output format of the exposed resources, defaults to "1"
                                      x-kubernetes-int-or-string: true
                                    resource:
                                      description: "Required: resource to select"
                                      type: string
                                  required:
                                  - resource
                                  type: object
                                secretKeyRef:
                                  description: Selects a key of a secret in the pod's namespace
                                  properties:
                                    key:
                                      description: The key of the secret to select from.  Must be a valid secret key.
                                      type: string
                                    name:
                                      description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                      type: string
                                    optional:
                                      description: Specify whether the Secret or its key must be defined
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                      files:
                        description: Secrets and ConfigMaps whose keys become executable files under /files.
                        items:
                          description: Exactly one of a Secret and a ConfigMap.
                          properties:
                            configMapRef:
                              description: A ConfigMap.
                              properties:
                                name:
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            secretRef:
                              description: Or a Secret.
                              properties:
                                name:
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                          type: object
                        type: array
                      image:
                        description: An image with job-runner and helm on PATH. Build it FROM the runner's image.
                        type: string
                      imagePullSecrets:
                        description: As on a pod.
                        items:
                          properties:
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      labels:
                        additionalProperties:
                          type: string
                        description: For the Job and its pod.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: As on a pod.
                        type: object
                      priorityClassName:
                        description: As on a pod.
                        type: string
                      resources:
                        description: |-
                          Requests and limits, or cpu and memory with min and max. The default requests 50m and 64Mi, with a limit of
                          1Gi. Naming a resource drops its defaults.
                        properties:
                          cpu:
                            description: In place of requests and limits.
                            properties:
                              max:
                                description: The limit.
                                type: string
                              min:
                                description: The request.
                                type: string
                            type: object
                          limits:
                            additionalProperties:
                              description: >-
                                IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                                YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                                This allows you to have, for example, a JSON field that can accept a name or number.
                              x-kubernetes-int-or-string: true
                            description: As on a container.
                            type: object
                          memory:
                            description: As cpu.
                            properties:
                              max:
                                description: The limit.
                                type: string
                              min:
                                description: The request.
                                type: string
                            type: object
                          requests:
                            additionalProperties:
                              description: >-
                                IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                                YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                                This allows you to have, for example, a JSON field that can accept a name or number.
                              x-kubernetes-int-or-string: true
                            description: As on a container.
                            type: object
                        type: object
                      securityContext:
                        description: The pod's user and groups, where admission demands them. None may be 0.
                        properties:
                          fsGroup:
                            description: As on a pod.
                            format: int32
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          runAsGroup:
                            description: As on a pod.
                            format: int32
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          runAsUser:
                            description: Default the image's, or with runAsGroup 65532.
                            format: int32
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          supplementalGroups:
                            description: As on a pod.
                            items:
                              format: int32
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                            type: array
                        type: object
                      tolerations:
                        description: As on a pod.
                        items:
                          description: >-
                            The pod this Toleration is attached to tolerates any taint that matches the
                            triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: >-
                                Effect indicates the taint effect to match. Empty means match all taint
                                effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: >-
                                Key is the taint key that the toleration applies to. Empty means match all
                                taint keys. If the key is empty, operator must be Exists; this combination means to
                                match all values and all keys.
                              type: string
                            operator:
                              description: >-
                                Operator represents a key's relationship to the value. Valid operators are
                                Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                                that a pod can tolerate all taints of a particular category.
                              type: string
                            tolerationSeconds:
                              description: >-
                                TolerationSeconds represents the period of time the toleration (which must be
                                of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                                default, it is not set, which means tolerate the taint forever (do not evict). Zero
                                and negative values will be treated as 0 (evict immediately) by the system.
                              format: int64
                              type: integer
                            value:
                              description: >-
                                Value is the taint value the toleration matches to. If the operator is Exists,
                                the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        type: array
                    type: object
                  kubeConfig:
                    description: Install in another cluster. Values, locks and the export stay in this one.
                    properties:
                      secretRef:
                        description: >-
                          A Secret with a kubeconfig (default key value) that names no file and no
                          program.
                        properties:
                          key:
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  onFailure:
                    description: >-
                      Keep (default) leaves a failed revision. Rollback returns to the last good one;
                      it never uninstalls.
                    enum:
                    - Keep
                    - Rollback
                    type: string
                  postInstall:
                    description: Bash, run after each install or upgrade.
                    type: string
                  postRenderers:
                    description: Run in order on the rendered manifests.
                    items:
                      description: Exactly one of patches, exec and imageLock.
                      properties:
                        exec:
                          description: A program that reads manifests on stdin and prints them on stdout.
                          properties:
                            command:
                              description: The program and its arguments. No shell reads them.
                              items:
                                type: string
                              minItems: 1
                              type: array
                          required:
                          - command
                          type: object
                        imageLock:
                          description: >-
                            An imgpkg ImagesLock or kbld Config, from exactly one of configMapRef,
                            secretRef, inline and path.
                          properties:
                            configMapRef:
                              description: The key defaults to images.yml.
                              properties:
                                key:
                                  type: string
                                name:
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            inline:
                              description: The lock as text.
                              type: string
                            path:
                              description: A file, relative to the manifest.
                              type: string
                            secretRef:
                              description: The key defaults to images.yml.
                              properties:
                                key:
                                  type: string
                                name:
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            strict:
                              description: Refuse an image that is neither locked nor a digest. Default true.
                              type: boolean
                          type: object
                        patches:
                          description: Kustomize's `patches`.
                          items:
                            properties:
                              patch:
                                description: A strategic-merge or JSON patch.
                                type: string
                              target:
                                description: "As in kustomize: group, version, kind, name, namespace, labelSelector and annotationSelector."
                                properties:
                                  annotationSelector:
                                    type: string
                                  group:
                                    type: string
                                  kind:
                                    type: string
                                  labelSelector:
                                    type: string
                                  name:
                                    type: string
                                  namespace:
                                    type: string
                                  version:
                                    type: string
                                type: object
                            required:
                            - patch
                            type: object
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of patches, exec and imageLock
                        rule: "(has(self.patches) ? 1 : 0) + (has(self.exec) ? 1 : 0) + (has(self.imageLock) ? 1 : 0) == 1"
                    maxItems: 50
                    type: array
                  postUninstall:
                    description: Bash, run after the uninstall.
                    type: string
                  preInstall:
                    description: Bash, run before each install or upgrade.
                    type: string
                  preUninstall:
                    description: Bash, run before the uninstall.
                    type: string
                  pruneVolumes:
                    description: |-
                      Let an upgrade, a rollback or a removal delete the release's PersistentVolumeClaims and volumes. By
                      default they are kept.
                    type: boolean
                  rbac:
                    description: What the operator grants to the Job's own account.
                    properties:
                      rules:
                        description: Extra rules for the release's Role, in a trusted namespace.
                        items:
                          description: >-
                            PolicyRule holds information that describes a policy rule, but does not contain
                            information about who the rule applies to or which namespace the rule applies to.
                          properties:
                            apiGroups:
                              description: >-
                                APIGroups is the name of the APIGroup that contains the resources.  If multiple
                                API groups are specified, any action requested against one of the enumerated
                                resources in any API group will be allowed. "" represents the core API group and "*"
                                represents all API groups.
                              items:
                                type: string
                              type: array
                            nonResourceURLs:
                              description: >-
                                NonResourceURLs is a set of partial urls that a user should have access to.  *s
                                are allowed, but only as the full, final step in the path Since non-resource
                                URLs are not namespaced, this field is only applicable for ClusterRoles referenced
                                from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods"
                                or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                              items:
                                type: string
                              type: array
                            resourceNames:
                              description: >-
                                ResourceNames is an optional white list of names that the rule applies to.  An
                                empty set means that everything is allowed.
                              items:
                                type: string
                              type: array
                            resources:
                              description: >-
                                Resources is a list of resources this rule applies to. '*' represents all
                                resources.
                              items:
                                type: string
                              type: array
                            verbs:
                              description: >-
                                Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this
                                rule. '*' represents all verbs.
                              items:
                                type: string
                              type: array
                          required:
                          - verbs
                          type: object
                        type: array
                      scope:
                        description: >-
                          Namespace, or Cluster in a trusted namespace. Default the operator's
                          --default-scope.
                        enum:
                        - Namespace
                        - Cluster
                        type: string
                    type: object
                  recreate:
                    description: Objects to delete and create again when an immutable field changes.
                    items:
                      description: >-
                        Never a PersistentVolumeClaim, volume, CRD or Namespace. A StatefulSet keeps
                        its pods and claims.
                      properties:
                        kind:
                          description: Never a PersistentVolumeClaim, PersistentVolume, CRD or Namespace.
                          minLength: 1
                          type: string
                        name:
                          description: Absent means every object of the kind.
                          type: string
                      required:
                      - kind
                      type: object
                    maxItems: 100
                    type: array
                  release:
                    description: The name and namespace cannot be added, changed or removed later.
                    properties:
                      createNamespace:
                        description: Create the namespace. No uninstall removes it.
                        type: boolean
                      description:
                        description: Of each new revision, as `helm history` shows it.
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        description: >-
                          Labels for the release's record, set without a new revision. The value "null"
                          removes one.
                        type: object
                      maxHistory:
                        description: Revisions to keep; 0 keeps all. Default $HELM_MAX_HISTORY, or 10.
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      name:
                        description: Default metadata.name. At most 53 characters.
                        maxLength: 53
                        minLength: 1
                        type: string
                      namespace:
                        description: Default metadata.namespace.
                        maxLength: 63
                        minLength: 1
                        type: string
                    type: object
                  retries:
                    description: Further runs after a retryable failure. Default 3.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  serverSide:
                    description: |-
                      Apply on the server, which needs Helm 4. A change makes a revision. Unset keeps the way the release was
                      first applied.
                    type: boolean
                  serviceAccountName:
                    description: Run as this account; the operator then grants nothing.
                    type: string
                  skipSchemaValidation:
                    description: Do not check the values against the chart's schema.
                    type: boolean
                  suspend:
                    description: Start no Jobs.
                    type: boolean
                  test:
                    description: Run the chart's tests; a failure fails the run.
                    type: boolean
                  timeout:
                    description: >-
                      The limit for each wait, hook, script and post-renderer, such as 90s. Default
                      5m.
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  valuesFrom:
                    description: Values from Secrets and ConfigMaps; later entries win.
                    items:
                      description: Values from exactly one of a Secret, a ConfigMap and a file.
                      properties:
                        configMapRef:
                          description: As secretRef.
                          properties:
                            key:
                              type: string
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                            namespace:
                              type: string
                          required:
                          - name
                          type: object
                        optional:
                          description: Go on if the object, key or file is missing.
                          type: boolean
                        path:
                          description: >-
                            A file, relative to the manifest. For the command line only; `job-runner
                            manifests` makes an object of it.
                          type: string
                        secretRef:
                          description: The default key is values.yaml, and the default namespace the HelmChart's.
                          properties:
                            key:
                              type: string
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                            namespace:
                              type: string
                          required:
                          - name
                          type: object
                        targetPath:
                          description: >-
                            Put the key's text, as one string, at this path, such as db.hosts[0]. Wins over
                            all other values.
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of secretRef and configMapRef, or on the command line, path
                        rule: "(has(self.secretRef) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) + (has(self.path) ? 1 : 0) == 1"
                    maxItems: 100
                    type: array
                  wait:
                    description: >-
                      Wait until the release's objects are ready, and on uninstall until they are
                      gone. Default true.
                    type: boolean
                  waitForJobs:
                    description: Also wait until Jobs have completed.
                    type: boolean
                  waitStrategy:
                    description: "On Helm 4: Watcher (default), or Legacy to wait as Helm 3 does, and so for no custom resource."
                    enum:
                    - Watcher
                    - Legacy
                    type: string
                  windows:
                    description: >-
                      A change starts only inside an Allow window, if there is one, and never inside
                      a Deny window.
                    items:
                      description: Either `schedule` and `duration`, or `from` and `until`.
                      properties:
                        duration:
                          description: For how long it then stays open, such as 6h.
                          type: string
                        from:
                          description: >-
                            When it opens once, such as 2027-12-20T00:00:00Z. Absent means that it has
                            opened.
                          type: string
                        kind:
                          description: Allow or Deny. Where they overlap, Deny wins.
                          enum:
                          - Allow
                          - Deny
                          type: string
                        reason:
                          description: Shown while a change waits for it.
                          type: string
                        schedule:
                          description: When it opens, as the five fields of cron, such as "0 9 * * 1-4".
                          type: string
                        timeZone:
                          description: Of the schedule, such as Europe/Berlin. Default UTC.
                          type: string
                        until:
                          description: When that ends. Absent means never.
                          type: string
                      required:
                      - kind
                      type: object
                    maxItems: 20
                    type: array
                type: object
              deletionPolicy:
                description: For steps that set none.
                enum:
                - Uninstall
                - Orphan
                type: string
              jobVars:
                description: For what a step and `defaults` leave unset.
                properties:
                  affinity:
                    description: As on a pod.
                    properties:
                      nodeAffinity:
                        description: Describes node affinity scheduling rules for the pod.
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                              expressions specified by this field, but it may choose a node that violates one or
                              more of the expressions. The node that is most preferred is the one with the
                              greatest sum of weights, i.e. for each node that meets all of the scheduling
                              requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                              compute a sum by iterating through the elements of this field and adding "weight"
                              to the sum if the node matches the corresponding matchExpressions; the node(s)
                              with the highest sum are the most preferred.
                            items:
                              description: >-
                                An empty preferred scheduling term matches all objects with implicit weight 0
                                (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is
                                also a no-op).
                              properties:
                                preference:
                                  description: A node selector term, associated with the corresponding weight.
                                  properties:
                                    matchExpressions:
                                      description: A list of node selector requirements by node's labels.
                                      items:
                                        description: >-
                                          A node selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              Represents a key's relationship to a set of values. Valid operators are In,
                                              NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: >-
                                              An array of string values. If the operator is In or NotIn, the values array
                                              must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                              be empty. If the operator is Gt or Lt, the values array must have a single
                                              element, which will be interpreted as an integer. This array is replaced during a
                                              strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      description: A list of node selector requirements by node's fields.
                                      items:
                                        description: >-
                                          A node selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              Represents a key's relationship to a set of values. Valid operators are In,
                                              NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: >-
                                              An array of string values. If the operator is In or NotIn, the values array
                                              must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                              be empty. If the operator is Gt or Lt, the values array must have a single
                                              element, which will be interpreted as an integer. This array is replaced during a
                                              strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                weight:
                                  description: >-
                                    Weight associated with matching the corresponding nodeSelectorTerm, in the
                                    range 1-100.
                                  format: int32
                                  type: integer
                              required:
                              - preference
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              If the affinity requirements specified by this field are not met at scheduling
                              time, the pod will not be scheduled onto the node. If the affinity requirements
                              specified by this field cease to be met at some point during pod execution (e.g.
                              due to an update), the system may or may not try to eventually evict the pod from
                              its node.
                            properties:
                              nodeSelectorTerms:
                                description: Required. A list of node selector terms. The terms are ORed.
                                items:
                                  description: >-
                                    A null or empty node selector term matches no objects. The requirements of them
                                    are ANDed. The TopologySelectorTerm type implements a subset of the
                                    NodeSelectorTerm.
                                  properties:
                                    matchExpressions:
                                      description: A list of node selector requirements by node's labels.
                                      items:
                                        description: >-
                                          A node selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              Represents a key's relationship to a set of values. Valid operators are In,
                                              NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: >-
                                              An array of string values. If the operator is In or NotIn, the values array
                                              must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                              be empty. If the operator is Gt or Lt, the values array must have a single
                                              element, which will be interpreted as an integer. This array is replaced during a
                                              strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchFields:
                                      description: A list of node selector requirements by node's fields.
                                      items:
                                        description: >-
                                          A node selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: The label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              Represents a key's relationship to a set of values. Valid operators are In,
                                              NotIn, Exists, DoesNotExist. Gt, and Lt.
                                            type: string
                                          values:
                                            description: >-
                                              An array of string values. If the operator is In or NotIn, the values array
                                              must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                              be empty. If the operator is Gt or Lt, the values array must have a single
                                              element, which will be interpreted as an integer. This array is replaced during a
                                              strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                  type: object
                                type: array
                            required:
                            - nodeSelectorTerms
                            type: object
                        type: object
                      podAffinity:
                        description: >-
                          Describes pod affinity scheduling rules (e.g. co-locate this pod in the same
                          node, zone, etc. as some other pod(s)).
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                              expressions specified by this field, but it may choose a node that violates one or
                              more of the expressions. The node that is most preferred is the one with the
                              greatest sum of weights, i.e. for each node that meets all of the scheduling
                              requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                              compute a sum by iterating through the elements of this field and adding "weight"
                              to the sum if the node has pods which matches the corresponding podAffinityTerm;
                              the node(s) with the highest sum are the most preferred.
                            items:
                              description: >-
                                The weights of all of the matched WeightedPodAffinityTerm fields are added
                                per-node to find the most preferred node(s)
                              properties:
                                podAffinityTerm:
                                  description: Required. A pod affinity term, associated with the corresponding weight.
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  description: >-
                                    weight associated with matching the corresponding podAffinityTerm, in the range
                                    1-100.
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              If the affinity requirements specified by this field are not met at scheduling
                              time, the pod will not be scheduled onto the node. If the affinity requirements
                              specified by this field cease to be met at some point during pod execution (e.g.
                              due to a pod label update), the system may or may not try to eventually evict the
                              pod from its node. When there are multiple elements, the lists of nodes
                              corresponding to each podAffinityTerm are intersected, i.e. all terms must be satisfied.
                            items:
                              description: >-
                                Defines a set of pods (namely those matching the labelSelector relative to the
                                given namespace(s)) that this pod should be co-located (affinity) or not
                                co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                value of the label with key <topologyKey> matches that of any node on which a pod
                                of the set of pods is running
                              properties:
                                labelSelector:
                                  description: >-
                                    A label query over a set of resources, in this case pods. If it's null, this
                                    PodAffinityTerm matches with no Pods.
                                  properties:
                                    matchExpressions:
                                      description: >-
                                        matchExpressions is a list of label selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: >-
                                          A label selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              operator represents a key's relationship to a set of values. Valid operators
                                              are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: >-
                                              values is an array of string values. If the operator is In or NotIn, the values
                                              array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                              array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                        matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                        "key", the operator is "In", and the values array contains only "value". The
                                        requirements are ANDed.
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  description: >-
                                    MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                    into consideration. The keys are used to lookup values from the incoming pod
                                    labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                    select the group of existing pods which pods will be taken into consideration for
                                    the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                    labels will be ignored. The default value is empty. The same key is forbidden to
                                    exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                    set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  description: >-
                                    MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                    into consideration. The keys are used to lookup values from the incoming pod
                                    labels, those key-value labels are merged with `labelSelector` as `key notin
                                    (value)` to select the group of existing pods which pods will be taken into
                                    consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                    incoming pod labels will be ignored. The default value is empty. The same key is
                                    forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                    cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  description: >-
                                    A label query over the set of namespaces that the term applies to. The term is
                                    applied to the union of the namespaces selected by this field and the ones listed
                                    in the namespaces field. null selector and null or empty namespaces list means
                                    "this pod's namespace". An empty selector ({}) matches all namespaces.
                                  properties:
                                    matchExpressions:
                                      description: >-
                                        matchExpressions is a list of label selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: >-
                                          A label selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              operator represents a key's relationship to a set of values. Valid operators
                                              are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: >-
                                              values is an array of string values. If the operator is In or NotIn, the values
                                              array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                              array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                        matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                        "key", the operator is "In", and the values array contains only "value". The
                                        requirements are ANDed.
                                      type: object
                                  type: object
                                namespaces:
                                  description: >-
                                    namespaces specifies a static list of namespace names that the term applies to.
                                    The term is applied to the union of the namespaces listed in this field and the
                                    ones selected by namespaceSelector. null or empty namespaces list and null
                                    namespaceSelector means "this pod's namespace".
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  description: >-
                                    This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                    the pods matching the labelSelector in the specified namespaces, where
                                    co-located is defined as running on a node whose value of the label with key topologyKey
                                    matches that of any node on which any of the selected pods is running. Empty
                                    topologyKey is not allowed.
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                      podAntiAffinity:
                        description: >-
                          Describes pod anti-affinity scheduling rules (e.g. avoid putting this pod in
                          the same node, zone, etc. as some other pod(s)).
                        properties:
                          preferredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              The scheduler will prefer to schedule pods to nodes that satisfy the
                              anti-affinity expressions specified by this field, but it may choose a node that violates
                              one or more of the expressions. The node that is most preferred is the one with
                              the greatest sum of weights, i.e. for each node that meets all of the scheduling
                              requirements (resource request, requiredDuringScheduling anti-affinity expressions,
                              etc.), compute a sum by iterating through the elements of this field and adding
                              "weight" to the sum if the node has pods which matches the corresponding
                              podAffinityTerm; the node(s) with the highest sum are the most preferred.
                            items:
                              description: >-
                                The weights of all of the matched WeightedPodAffinityTerm fields are added
                                per-node to find the most preferred node(s)
                              properties:
                                podAffinityTerm:
                                  description: Required. A pod affinity term, associated with the corresponding weight.
                                  properties:
                                    labelSelector:
                                      description: >-
                                        A label query over a set of resources, in this case pods. If it's null, this
                                        PodAffinityTerm matches with no Pods.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    matchLabelKeys:
                                      description: >-
                                        MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                        select the group of existing pods which pods will be taken into consideration for
                                        the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                        labels will be ignored. The default value is empty. The same key is forbidden to
                                        exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                        set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    mismatchLabelKeys:
                                      description: >-
                                        MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                        into consideration. The keys are used to lookup values from the incoming pod
                                        labels, those key-value labels are merged with `labelSelector` as `key notin
                                        (value)` to select the group of existing pods which pods will be taken into
                                        consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                        incoming pod labels will be ignored. The default value is empty. The same key is
                                        forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                        cannot be set when labelSelector isn't set.
                                      items:
                                        type: string
                                      type: array
                                    namespaceSelector:
                                      description: >-
                                        A label query over the set of namespaces that the term applies to. The term is
                                        applied to the union of the namespaces selected by this field and the ones listed
                                        in the namespaces field. null selector and null or empty namespaces list means
                                        "this pod's namespace". An empty selector ({}) matches all namespaces.
                                      properties:
                                        matchExpressions:
                                          description: >-
                                            matchExpressions is a list of label selector requirements. The requirements are
                                            ANDed.
                                          items:
                                            description: >-
                                              A label selector requirement is a selector that contains values, a key, and an
                                              operator that relates the key and values.
                                            properties:
                                              key:
                                                description: key is the label key that the selector applies to.
                                                type: string
                                              operator:
                                                description: >-
                                                  operator represents a key's relationship to a set of values. Valid operators
                                                  are In, NotIn, Exists and DoesNotExist.
                                                type: string
                                              values:
                                                description: >-
                                                  values is an array of string values. If the operator is In or NotIn, the values
                                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                  array must be empty. This array is replaced during a strategic merge patch.
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: >-
                                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                            "key", the operator is "In", and the values array contains only "value". The
                                            requirements are ANDed.
                                          type: object
                                      type: object
                                    namespaces:
                                      description: >-
                                        namespaces specifies a static list of namespace names that the term applies to.
                                        The term is applied to the union of the namespaces listed in this field and the
                                        ones selected by namespaceSelector. null or empty namespaces list and null
                                        namespaceSelector means "this pod's namespace".
                                      items:
                                        type: string
                                      type: array
                                    topologyKey:
                                      description: >-
                                        This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                        the pods matching the labelSelector in the specified namespaces, where
                                        co-located is defined as running on a node whose value of the label with key topologyKey
                                        matches that of any node on which any of the selected pods is running. Empty
                                        topologyKey is not allowed.
                                      type: string
                                  required:
                                  - topologyKey
                                  type: object
                                weight:
                                  description: >-
                                    weight associated with matching the corresponding podAffinityTerm, in the range
                                    1-100.
                                  format: int32
                                  type: integer
                              required:
                              - podAffinityTerm
                              - weight
                              type: object
                            type: array
                          requiredDuringSchedulingIgnoredDuringExecution:
                            description: >-
                              If the anti-affinity requirements specified by this field are not met at
                              scheduling time, the pod will not be scheduled onto the node. If the anti-affinity
                              requirements specified by this field cease to be met at some point during pod
                              execution (e.g. due to a pod label update), the system may or may not try to eventually
                              evict the pod from its node. When there are multiple elements, the lists of nodes
                              corresponding to each podAffinityTerm are intersected, i.e. all terms must be
                              satisfied.
                            items:
                              description: >-
                                Defines a set of pods (namely those matching the labelSelector relative to the
                                given namespace(s)) that this pod should be co-located (affinity) or not
                                co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                value of the label with key <topologyKey> matches that of any node on which a pod
                                of the set of pods is running
                              properties:
                                labelSelector:
                                  description: >-
                                    A label query over a set of resources, in this case pods. If it's null, this
                                    PodAffinityTerm matches with no Pods.
                                  properties:
                                    matchExpressions:
                                      description: >-
                                        matchExpressions is a list of label selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: >-
                                          A label selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              operator represents a key's relationship to a set of values. Valid operators
                                              are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: >-
                                              values is an array of string values. If the operator is In or NotIn, the values
                                              array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                              array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                        matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                        "key", the operator is "In", and the values array contains only "value". The
                                        requirements are ANDed.
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  description: >-
                                    MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                    into consideration. The keys are used to lookup values from the incoming pod
                                    labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                    select the group of existing pods which pods will be taken into consideration for
                                    the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                    labels will be ignored. The default value is empty. The same key is forbidden to
                                    exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                    set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  description: >-
                                    MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                    into consideration. The keys are used to lookup values from the incoming pod
                                    labels, those key-value labels are merged with `labelSelector` as `key notin
                                    (value)` to select the group of existing pods which pods will be taken into
                                    consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                    incoming pod labels will be ignored. The default value is empty. The same key is
                                    forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                    cannot be set when labelSelector isn't set.
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  description: >-
                                    A label query over the set of namespaces that the term applies to. The term is
                                    applied to the union of the namespaces selected by this field and the ones listed
                                    in the namespaces field. null selector and null or empty namespaces list means
                                    "this pod's namespace". An empty selector ({}) matches all namespaces.
                                  properties:
                                    matchExpressions:
                                      description: >-
                                        matchExpressions is a list of label selector requirements. The requirements are
                                        ANDed.
                                      items:
                                        description: >-
                                          A label selector requirement is a selector that contains values, a key, and an
                                          operator that relates the key and values.
                                        properties:
                                          key:
                                            description: key is the label key that the selector applies to.
                                            type: string
                                          operator:
                                            description: >-
                                              operator represents a key's relationship to a set of values. Valid operators
                                              are In, NotIn, Exists and DoesNotExist.
                                            type: string
                                          values:
                                            description: >-
                                              values is an array of string values. If the operator is In or NotIn, the values
                                              array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                              array must be empty. This array is replaced during a strategic merge patch.
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      description: >-
                                        matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                        matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                        "key", the operator is "In", and the values array contains only "value". The
                                        requirements are ANDed.
                                      type: object
                                  type: object
                                namespaces:
                                  description: >-
                                    namespaces specifies a static list of namespace names that the term applies to.
                                    The term is applied to the union of the namespaces listed in this field and the
                                    ones selected by namespaceSelector. null or empty namespaces list and null
                                    namespaceSelector means "this pod's namespace".
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  description: >-
                                    This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                    the pods matching the labelSelector in the specified namespaces, where
                                    co-located is defined as running on a node whose value of the label with key topologyKey
                                    matches that of any node on which any of the selected pods is running. Empty
                                    topologyKey is not allowed.
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            type: array
                        type: object
                    type: object
                  annotations:
                    additionalProperties:
                      type: string
                    description: >-
                      For the Job and its pod. On GKE Autopilot, set
                      cluster-autoscaler.kubernetes.io/safe-to-evict to "true".
                    type: object
                  dedicated:
                    description: >-
                      Never share a Job with another HelmChart. The default is true with a script or
                      an exec post-renderer.
                    type: boolean
                  env:
                    description: As on a container.
                    items:
                      description: EnvVar represents an environment variable present in a Container.
                      properties:
                        name:
                          description: Name of the environment variable. Must be a C_IDENTIFIER.
                          type: string
                        value:
                          description: "Variable references $(VAR_NAME) are expanded using the previously defined environment variables in the container and any service environment variables. If a variable cannot be resolved, the reference in the input string will be unchanged. Double $$ are reduced to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e. \"$$(VAR_NAME)\" will produce the string literal \"$(VAR_NAME)\". Escaped references will never be expanded, regardless of whether the variable exists or not. Defaults to \"\"."
                          type: string
                        valueFrom:
                          description: >-
                            Source for the environment variable's value. Cannot be used if value is not
                            empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: The key to select.
                                  type: string
                                name:
                                  description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its key must be defined
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                            fieldRef:
                              description: "Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`, spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs."
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the specified API version.
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            resourceFieldRef:
                              description: "Selects a resource of the container: only resources limits and requests (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported."
                              properties:
                                containerName:
                                  description: "Container name: required for volumes, optional for env vars"
                                  type: string
                                divisor:
                                  description: Specifies the output format of the exposed resources, defaults to "1"
                                  x-kubernetes-int-or-string: true
                                resource:
                                  description: "Required: resource to select"
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must be a valid secret key.
                                  type: string
                                name:
                                  description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key must be defined
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  files:
                    description: Secrets and ConfigMaps whose keys become executable files under /files.
                    items:
                      description: Exactly one of a Secret and a ConfigMap.
                      properties:
                        configMapRef:
                          description: A ConfigMap.
                          properties:
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        secretRef:
                          description: Or a Secret.
                          properties:
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                      type: object
                    type: array
                  image:
                    description: An image with job-runner and helm on PATH. Build it FROM the runner's image.
                    type: string
                  imagePullSecrets:
                    description: As on a pod.
                    items:
                      properties:
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: For the Job and its pod.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: As on a pod.
                    type: object
                  priorityClassName:
                    description: As on a pod.
                    type: string
                  resources:
                    description: |-
                      Requests and limits, or cpu and memory with min and max. The default requests 50m and 64Mi, with a limit of
                      1Gi. Naming a resource drops its defaults.
                    properties:
                      cpu:
                        description: In place of requests and limits.
                        properties:
                          max:
                            description: The limit.
                            type: string
                          min:
                            description: The request.
                            type: string
                        type: object
                      limits:
                        additionalProperties:
                          description: >-
                            IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                            YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                            This allows you to have, for example, a JSON field that can accept a name or number.
                          x-kubernetes-int-or-string: true
                        description: As on a container.
                        type: object
                      memory:
                        description: As cpu.
                        properties:
                          max:
                            description: The limit.
                            type: string
                          min:
                            description: The request.
                            type: string
                        type: object
                      requests:
                        additionalProperties:
                          description: >-
                            IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                            YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                            This allows you to have, for example, a JSON field that can accept a name or number.
                          x-kubernetes-int-or-string: true
                        description: As on a container.
                        type: object
                    type: object
                  securityContext:
                    description: The pod's user and groups, where admission demands them. None may be 0.
                    properties:
                      fsGroup:
                        description: As on a pod.
                        format: int32
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      runAsGroup:
                        description: As on a pod.
                        format: int32
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      runAsUser:
                        description: Default the image's, or with runAsGroup 65532.
                        format: int32
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                      supplementalGroups:
                        description: As on a pod.
                        items:
                          format: int32
                          maximum: 2147483647
                          minimum: 1
                          type: integer
                        type: array
                    type: object
                  tolerations:
                    description: As on a pod.
                    items:
                      description: >-
                        The pod this Toleration is attached to tolerates any taint that matches the
                        triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: >-
                            Effect indicates the taint effect to match. Empty means match all taint
                            effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: >-
                            Key is the taint key that the toleration applies to. Empty means match all
                            taint keys. If the key is empty, operator must be Exists; this combination means to
                            match all values and all keys.
                          type: string
                        operator:
                          description: >-
                            Operator represents a key's relationship to the value. Valid operators are
                            Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                            that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: >-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                            default, it is not set, which means tolerate the taint forever (do not evict). Zero
                            and negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: >-
                            Value is the taint value the toleration matches to. If the operator is Exists,
                            the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                type: object
              pipeline:
                description: >-
                  Up to 200 steps. Each has every field of a HelmChart's spec, with release.name
                  required.
                items:
                  description: Every field of a HelmChart's spec, with release.name required.
                  properties:
                    adopt:
                      description: Take over objects or a release that belong to something else.
                      type: boolean
                    approval:
                      description: "Automatic (default), or Manual: a change is planned first, and made once that plan is approved."
                      enum:
                      - Automatic
                      - Manual
                      type: string
                    bootstrap:
                      description: "Run before the cluster has a network: on the host's, on a node that is not Ready. In a trusted namespace."
                      type: boolean
                    chart:
                      description: The chart to install.
                      properties:
                        configMapRef:
                          description: A ConfigMap with the chart's archive (default key chart.tgz), in place of `url`.
                          properties:
                            key:
                              type: string
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        cosign:
                          description: The signature that an OCI chart must have.
                          properties:
                            identity:
                              description: The signer's e-mail address or URI. If it starts with ^, a regular expression.
                              type: string
                            issuer:
                              description: >-
                                The OIDC issuer that vouched for the identity. If it starts with ^, a regular
                                expression.
                              type: string
                            keyRef:
                              description: >-
                                A Secret with a public key. With no `key`, any of its keys that end in .pub
                                will do.
                              properties:
                                key:
                                  type: string
                                name:
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            trustedRootRef:
                              description: >-
                                A Secret with Sigstore's trusted root (default key trusted_root.json), in place
                                of fetching the public one.
                              properties:
                                key:
                                  type: string
                                name:
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                          type: object
                        credentialHelper:
                          description: >-
                            Log in to the chart's OCI registry with the program docker-credential-NAME,
                            such as ecr-login.
                          type: string
                        digest:
                          description: SHA-256 of the chart archive, or of its OCI manifest; a mismatch is refused.
                          pattern: ^sha256:[0-9a-f]{64}$
                          type: string
                        git:
                          description: Take the chart from the git repository at `url`, over https, http or ssh.
                          properties:
                            path:
                              description: The chart's folder or archive. Default the repository's root.
                              type: string
                            ref:
                              description: >-
                                A branch, a tag or a commit. A branch that moves is followed as `upgradePolicy`
                                says.
                              type: string
                            semver:
                              description: A Helm range over the repository's tags, in place of `ref`.
                              type: string
                          type: object
                        insecureSkipTLSVerify:
                          description: Accept any certificate from the chart's source.
                          type: boolean
                        keyringRef:
                          description: >-
                            A Secret with a GPG keyring (default key pubring.gpg) that must verify the
                            chart's .prov file.
                          properties:
                            key:
                              type: string
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        name:
                          description: The chart's name; appended to an oci:// url. Omit it if the url names the chart.
                          type: string
                        passCredentials:
                          description: Send the login to other hosts that the repository's index names for the chart.
                          type: boolean
                        plainHTTP:
                          description: Reach an OCI registry without TLS.
                          type: boolean
                        secretRef:
                          description: |-
                            A Secret with username and password, .dockerconfigjson, ca.crt, or tls.crt and tls.key. For git, also
                            bearerToken, or identity and known_hosts.
                          properties:
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        upgradePolicy:
                          description: >-
                            OnChange (default) keeps the installed version while it satisfies `version`.
                            Newest follows the range.
                          enum:
                          - OnChange
                          - Newest
                          type: string
                        url:
                          description: >-
                            A repository, `oci://host/path`, a .tgz URL, or with `git` a git repository.
                            The command line also takes a path.
                          minLength: 1
                          type: string
                        valuesFiles:
                          description: >-
                            Values files inside the chart, which its .helmignore must not list. Later
                            entries win.
                          items:
                            type: string
                          maxItems: 100
                          type: array
                        version:
                          description: A version or a Helm range, in quotes. Absent means the latest.
                          type: string
                      type: object
                    chartHooks:
                      description: Run the chart's hooks. Default true.
                      type: boolean
                    crds:
                      description: How CRDs are applied.
                      properties:
                        allowUnsafe:
                          description: Permit a change that drops a stored version or removes a field in use.
                          type: boolean
                        policy:
                          description: "For crds/ folders: Apply (default), Create only missing ones, or Skip."
                          enum:
                          - Apply
                          - Create
                          - Skip
                          type: string
                      type: object
                    decryption:
                      description: Keys for values that sops has encrypted.
                      properties:
                        secretRef:
                          description: A Secret whose keys hold age identities, or ssh keys with no passphrase.
                          properties:
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                      type: object
                    deletionPolicy:
                      description: |-
                        Uninstall (default) removes the release with this object, but for its PersistentVolumeClaims and volumes.
                        Orphan leaves it.
                      enum:
                      - Uninstall
                      - Orphan
                      type: string
                    dependsOn:
                      description: HelmCharts that must be Ready first.
                      items:
                        properties:
                          healthy:
                            description: Also wait for its Healthy condition.
                            type: boolean
                          healthyFor:
                            description: >-
                              Also wait until its current revision has been Healthy for this long without a
                              break, such as 2h.
                            pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                            type: string
                          name:
                            description: The HelmChart's name.
                            type: string
                          namespace:
                            description: Default its own. Another needs a trusted namespace.
                            type: string
                          promote:
                            description: "Take exactly the chart that it runs: the version and the digest, or the commit. For one entry at most."
                            type: boolean
                        required:
                        - name
                        type: object
                      type: array
                    drift:
                      description: What to do about changes made by hand.
                      properties:
                        ignore:
                          description: >-
                            Fields that may differ from the release. Upgrades and rollbacks leave them
                            alone too.
                          items:
                            description: Fields that may differ from the release. An empty kind or name matches any.
                            properties:
                              kind:
                                description: Empty matches any.
                                type: string
                              name:
                                description: Empty matches any.
                                type: string
                              paths:
                                description: JSON pointers, such as /spec/replicas. None means the whole object.
                                items:
                                  type: string
                                type: array
                            type: object
                          type: array
                        mode:
                          description: Report (default), Correct or Ignore changes made by hand.
                          enum:
                          - Report
                          - Correct
                          - Ignore
                          type: string
                      type: object
                    enableDNS:
                      description: Let templates look names up with getHostByName.
                      type: boolean
                    export:
                      description: >-
                        As beside a HelmChart's spec. viaSecret defaults to RELEASE-exports, and gets
                        `.CLUSTER` for each cluster.
                      properties:
                        template:
                          description: >-
                            A Go template that gives a flat YAML map. It can call `secret "name/key"` and
                            `config "name/key"`.
                          type: string
                        viaSecret:
                          description: The Secret's name.
                          type: string
                      type: object
                    forEach:
                      description: One release for each cluster or namespace that matches.
                      properties:
                        clusters:
                          description: A label selector for kubeconfig Secrets in the pipeline's namespace.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        kubeConfigKey:
                          description: The key of each Secret that has its kubeconfig. Default value.
                          type: string
                        maxFailed:
                          description: >-
                            How many members may fail, as a number or a share. Past this, no further one
                            starts. Default 0.
                          x-kubernetes-int-or-string: true
                        maxParallel:
                          description: "How many members change at once: a number, or a share such as 10%. Default 25%, and at least 1."
                          x-kubernetes-int-or-string: true
                        namespaces:
                          description: A label selector for namespaces. In a trusted namespace.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        prune:
                          description: >-
                            Uninstall the release of a member that no longer matches. By default it stays,
                            and is listed.
                          type: boolean
                        valuesKey:
                          description: >-
                            A key that a member's Secret may have, with values for it alone. It comes last
                            in valuesFrom.
                          type: string
                        valuesPath:
                          description: >-
                            Put each member's `name` and `labels` at this place in the values, such as
                            global.member.
                          type: string
                      type: object
                    healthChecks:
                      description: CEL expressions that say when objects of a kind are healthy.
                      items:
                        description: >-
                          The object's top-level fields are the variables. The first true one of
                          inProgress, failed and current decides.
                        properties:
                          apiVersion:
                            description: Only its group counts.
                            type: string
                          current:
                            description: The object is healthy.
                            type: string
                          failed:
                            description: The object will not recover, so a wait ends at once.
                            type: string
                          inProgress:
                            description: The object is still being worked on.
                            type: string
                          kind:
                            description: Without it, every kind of the group that has no check of its own.
                            type: string
                        required:
                        - apiVersion
                        - current
                        type: object
                      maxItems: 50
                      type: array
                    healthyFor:
                      description: >-
                        Every step that it needs, or promotes from, must have been Healthy for this
                        long, such as 2h.
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                    helmValues:
                      description: Values, over helmValuesYAML.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    helmValuesYAML:
                      description: >-
                        Values as text, over valuesFrom. Keeps `null`, which client-side kubectl apply
                        drops from helmValues.
                      type: string
                    interval:
                      description: How often to look for drift and newer versions, such as 1h. Unset means never.
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                    jobVars:
                      description: Settings of the Job's pod. None can weaken its security context.
                      properties:
                        affinity:
                          description: As on a pod.
                          properties:
                            nodeAffinity:
                              description: Describes node affinity scheduling rules for the pod.
                              properties:
                                preferredDuringSchedulingIgnoredDuringExecution:
                                  description: >-
                                    The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                    expressions specified by this field, but it may choose a node that violates one or
                                    more of the expressions. The node that is most preferred is the one with the
                                    greatest sum of weights, i.e. for each node that meets all of the scheduling
                                    requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                    compute a sum by iterating through the elements of this field and adding "weight"
                                    to the sum if the node matches the corresponding matchExpressions; the node(s)
                                    with the highest sum are the most preferred.
                                  items:
                                    description: >-
                                      An empty preferred scheduling term matches all objects with implicit weight 0
                                      (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is
                                      also a no-op).
                                    properties:
                                      preference:
                                        description: A node selector term, associated with the corresponding weight.
                                        properties:
                                          matchExpressions:
                                            description: A list of node selector requirements by node's labels.
                                            items:
                                              description: >-
                                                A node selector requirement is a selector that contains values, a key, and an
                                                operator that relates the key and values.
                                              properties:
                                                key:
                                                  description: The label key that the selector applies to.
                                                  type: string
                                                operator:
                                                  description: >-
                                                    Represents a key's relationship to a set of values. Valid operators are In,
                                                    NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                  type: string
                                                values:
                                                  description: >-
                                                    An array of string values. If the operator is In or NotIn, the values array
                                                    must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                    be empty. If the operator is Gt or Lt, the values array must have a single
                                                    element, which will be interpreted as an integer. This array is replaced during a
                                                    strategic merge patch.
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchFields:
                                            description: A list of node selector requirements by node's fields.
                                            items:
                                              description: >-
                                                A node selector requirement is a selector that contains values, a key, and an
                                                operator that relates the key and values.
                                              properties:
                                                key:
                                                  description: The label key that the selector applies to.
                                                  type: string
                                                operator:
                                                  description: >-
                                                    Represents a key's relationship to a set of values. Valid operators are In,
                                                    NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                  type: string
                                                values:
                                                  description: >-
                                                    An array of string values. If the operator is In or NotIn, the values array
                                                    must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                    be empty. If the operator is Gt or Lt, the values array must have a single
                                                    element, which will be interpreted as an integer. This array is replaced during a
                                                    strategic merge patch.
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                        type: object
                                      weight:
                                        description: >-
                                          Weight associated with matching the corresponding nodeSelectorTerm, in the
                                          range 1-100.
                                        format: int32
                                        type: integer
                                    required:
                                    - preference
                                    - weight
                                    type: object
                                  type: array
                                requiredDuringSchedulingIgnoredDuringExecution:
                                  description: >-
                                    If the affinity requirements specified by this field are not met at scheduling
                                    time, the pod will not be scheduled onto the node. If the affinity requirements
                                    specified by this field cease to be met at some point during pod execution (e.g.
                                    due to an update), the system may or may not try to eventually evict the pod from
                                    its node.
                                  properties:
                                    nodeSelectorTerms:
                                      description: Required. A list of node selector terms. The terms are ORed.
                                      items:
                                        description: >-
                                          A null or empty node selector term matches no objects. The requirements of them
                                          are ANDed. The TopologySelectorTerm type implements a subset of the
                                          NodeSelectorTerm.
                                        properties:
                                          matchExpressions:
                                            description: A list of node selector requirements by node's labels.
                                            items:
                                              description: >-
                                                A node selector requirement is a selector that contains values, a key, and an
                                                operator that relates the key and values.
                                              properties:
                                                key:
                                                  description: The label key that the selector applies to.
                                                  type: string
                                                operator:
                                                  description: >-
                                                    Represents a key's relationship to a set of values. Valid operators are In,
                                                    NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                  type: string
                                                values:
                                                  description: >-
                                                    An array of string values. If the operator is In or NotIn, the values array
                                                    must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                    be empty. If the operator is Gt or Lt, the values array must have a single
                                                    element, which will be interpreted as an integer. This array is replaced during a
                                                    strategic merge patch.
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchFields:
                                            description: A list of node selector requirements by node's fields.
                                            items:
                                              description: >-
                                                A node selector requirement is a selector that contains values, a key, and an
                                                operator that relates the key and values.
                                              properties:
                                                key:
                                                  description: The label key that the selector applies to.
                                                  type: string
                                                operator:
                                                  description: >-
                                                    Represents a key's relationship to a set of values. Valid operators are In,
                                                    NotIn, Exists, DoesNotExist. Gt, and Lt.
                                                  type: string
                                                values:
                                                  description: >-
                                                    An array of string values. If the operator is In or NotIn, the values array
                                                    must be non-empty. If the operator is Exists or DoesNotExist, the values array must
                                                    be empty. If the operator is Gt or Lt, the values array must have a single
                                                    element, which will be interpreted as an integer. This array is replaced during a
                                                    strategic merge patch.
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                        type: object
                                      type: array
                                  required:
                                  - nodeSelectorTerms
                                  type: object
                              type: object
                            podAffinity:
                              description: >-
                                Describes pod affinity scheduling rules (e.g. co-locate this pod in the same
                                node, zone, etc. as some other pod(s)).
                              properties:
                                preferredDuringSchedulingIgnoredDuringExecution:
                                  description: >-
                                    The scheduler will prefer to schedule pods to nodes that satisfy the affinity
                                    expressions specified by this field, but it may choose a node that violates one or
                                    more of the expressions. The node that is most preferred is the one with the
                                    greatest sum of weights, i.e. for each node that meets all of the scheduling
                                    requirements (resource request, requiredDuringScheduling affinity expressions, etc.),
                                    compute a sum by iterating through the elements of this field and adding "weight"
                                    to the sum if the node has pods which matches the corresponding podAffinityTerm;
                                    the node(s) with the highest sum are the most preferred.
                                  items:
                                    description: >-
                                      The weights of all of the matched WeightedPodAffinityTerm fields are added
                                      per-node to find the most preferred node(s)
                                    properties:
                                      podAffinityTerm:
                                        description: Required. A pod affinity term, associated with the corresponding weight.
                                        properties:
                                          labelSelector:
                                            description: >-
                                              A label query over a set of resources, in this case pods. If it's null, this
                                              PodAffinityTerm matches with no Pods.
                                            properties:
                                              matchExpressions:
                                                description: >-
                                                  matchExpressions is a list of label selector requirements. The requirements are
                                                  ANDed.
                                                items:
                                                  description: >-
                                                    A label selector requirement is a selector that contains values, a key, and an
                                                    operator that relates the key and values.
                                                  properties:
                                                    key:
                                                      description: key is the label key that the selector applies to.
                                                      type: string
                                                    operator:
                                                      description: >-
                                                        operator represents a key's relationship to a set of values. Valid operators
                                                        are In, NotIn, Exists and DoesNotExist.
                                                      type: string
                                                    values:
                                                      description: >-
                                                        values is an array of string values. If the operator is In or NotIn, the values
                                                        array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                        array must be empty. This array is replaced during a strategic merge patch.
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                description: >-
                                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                  matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                  "key", the operator is "In", and the values array contains only "value". The
                                                  requirements are ANDed.
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            description: >-
                                              MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                              into consideration. The keys are used to lookup values from the incoming pod
                                              labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                              select the group of existing pods which pods will be taken into consideration for
                                              the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                              labels will be ignored. The default value is empty. The same key is forbidden to
                                              exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                              set when labelSelector isn't set.
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            description: >-
                                              MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                              into consideration. The keys are used to lookup values from the incoming pod
                                              labels, those key-value labels are merged with `labelSelector` as `key notin
                                              (value)` to select the group of existing pods which pods will be taken into
                                              consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                              incoming pod labels will be ignored. The default value is empty. The same key is
                                              forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                              cannot be set when labelSelector isn't set.
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            description: >-
                                              A label query over the set of namespaces that the term applies to. The term is
                                              applied to the union of the namespaces selected by this field and the ones listed
                                              in the namespaces field. null selector and null or empty namespaces list means
                                              "this pod's namespace". An empty selector ({}) matches all namespaces.
                                            properties:
                                              matchExpressions:
                                                description: >-
                                                  matchExpressions is a list of label selector requirements. The requirements are
                                                  ANDed.
                                                items:
                                                  description: >-
                                                    A label selector requirement is a selector that contains values, a key, and an
                                                    operator that relates the key and values.
                                                  properties:
                                                    key:
                                                      description: key is the label key that the selector applies to.
                                                      type: string
                                                    operator:
                                                      description: >-
                                                        operator represents a key's relationship to a set of values. Valid operators
                                                        are In, NotIn, Exists and DoesNotExist.
                                                      type: string
                                                    values:
                                                      description: >-
                                                        values is an array of string values. If the operator is In or NotIn, the values
                                                        array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                        array must be empty. This array is replaced during a strategic merge patch.
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                description: >-
                                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                  matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                  "key", the operator is "In", and the values array contains only "value". The
                                                  requirements are ANDed.
                                                type: object
                                            type: object
                                          namespaces:
                                            description: >-
                                              namespaces specifies a static list of namespace names that the term applies to.
                                              The term is applied to the union of the namespaces listed in this field and the
                                              ones selected by namespaceSelector. null or empty namespaces list and null
                                              namespaceSelector means "this pod's namespace".
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            description: >-
                                              This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                              the pods matching the labelSelector in the specified namespaces, where
                                              co-located is defined as running on a node whose value of the label with key topologyKey
                                              matches that of any node on which any of the selected pods is running. Empty
                                              topologyKey is not allowed.
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      weight:
                                        description: >-
                                          weight associated with matching the corresponding podAffinityTerm, in the range
                                          1-100.
                                        format: int32
                                        type: integer
                                    required:
                                    - podAffinityTerm
                                    - weight
                                    type: object
                                  type: array
                                requiredDuringSchedulingIgnoredDuringExecution:
                                  description: >-
                                    If the affinity requirements specified by this field are not met at scheduling
                                    time, the pod will not be scheduled onto the node. If the affinity requirements
                                    specified by this field cease to be met at some point during pod execution (e.g.
                                    due to a pod label update), the system may or may not try to eventually evict the
                                    pod from its node. When there are multiple elements, the lists of nodes
                                    corresponding to each podAffinityTerm are intersected, i.e. all terms must be satisfied.
                                  items:
                                    description: >-
                                      Defines a set of pods (namely those matching the labelSelector relative to the
                                      given namespace(s)) that this pod should be co-located (affinity) or not
                                      co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                      value of the label with key <topologyKey> matches that of any node on which a pod
                                      of the set of pods is running
                                    properties:
                                      labelSelector:
                                        description: >-
                                          A label query over a set of resources, in this case pods. If it's null, this
                                          PodAffinityTerm matches with no Pods.
                                        properties:
                                          matchExpressions:
                                            description: >-
                                              matchExpressions is a list of label selector requirements. The requirements are
                                              ANDed.
                                            items:
                                              description: >-
                                                A label selector requirement is a selector that contains values, a key, and an
                                                operator that relates the key and values.
                                              properties:
                                                key:
                                                  description: key is the label key that the selector applies to.
                                                  type: string
                                                operator:
                                                  description: >-
                                                    operator represents a key's relationship to a set of values. Valid operators
                                                    are In, NotIn, Exists and DoesNotExist.
                                                  type: string
                                                values:
                                                  description: >-
                                                    values is an array of string values. If the operator is In or NotIn, the values
                                                    array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                    array must be empty. This array is replaced during a strategic merge patch.
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            description: >-
                                              matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                              matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                              "key", the operator is "In", and the values array contains only "value". The
                                              requirements are ANDed.
                                            type: object
                                        type: object
                                      matchLabelKeys:
                                        description: >-
                                          MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                          into consideration. The keys are used to lookup values from the incoming pod
                                          labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                          select the group of existing pods which pods will be taken into consideration for
                                          the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                          labels will be ignored. The default value is empty. The same key is forbidden to
                                          exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                          set when labelSelector isn't set.
                                        items:
                                          type: string
                                        type: array
                                      mismatchLabelKeys:
                                        description: >-
                                          MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                          into consideration. The keys are used to lookup values from the incoming pod
                                          labels, those key-value labels are merged with `labelSelector` as `key notin
                                          (value)` to select the group of existing pods which pods will be taken into
                                          consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                          incoming pod labels will be ignored. The default value is empty. The same key is
                                          forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                          cannot be set when labelSelector isn't set.
                                        items:
                                          type: string
                                        type: array
                                      namespaceSelector:
                                        description: >-
                                          A label query over the set of namespaces that the term applies to. The term is
                                          applied to the union of the namespaces selected by this field and the ones listed
                                          in the namespaces field. null selector and null or empty namespaces list means
                                          "this pod's namespace". An empty selector ({}) matches all namespaces.
                                        properties:
                                          matchExpressions:
                                            description: >-
                                              matchExpressions is a list of label selector requirements. The requirements are
                                              ANDed.
                                            items:
                                              description: >-
                                                A label selector requirement is a selector that contains values, a key, and an
                                                operator that relates the key and values.
                                              properties:
                                                key:
                                                  description: key is the label key that the selector applies to.
                                                  type: string
                                                operator:
                                                  description: >-
                                                    operator represents a key's relationship to a set of values. Valid operators
                                                    are In, NotIn, Exists and DoesNotExist.
                                                  type: string
                                                values:
                                                  description: >-
                                                    values is an array of string values. If the operator is In or NotIn, the values
                                                    array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                    array must be empty. This array is replaced during a strategic merge patch.
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            description: >-
                                              matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                              matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                              "key", the operator is "In", and the values array contains only "value". The
                                              requirements are ANDed.
                                            type: object
                                        type: object
                                      namespaces:
                                        description: >-
                                          namespaces specifies a static list of namespace names that the term applies to.
                                          The term is applied to the union of the namespaces listed in this field and the
                                          ones selected by namespaceSelector. null or empty namespaces list and null
                                          namespaceSelector means "this pod's namespace".
                                        items:
                                          type: string
                                        type: array
                                      topologyKey:
                                        description: >-
                                          This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                          the pods matching the labelSelector in the specified namespaces, where
                                          co-located is defined as running on a node whose value of the label with key topologyKey
                                          matches that of any node on which any of the selected pods is running. Empty
                                          topologyKey is not allowed.
                                        type: string
                                    required:
                                    - topologyKey
                                    type: object
                                  type: array
                              type: object
                            podAntiAffinity:
                              description: >-
                                Describes pod anti-affinity scheduling rules (e.g. avoid putting this pod in
                                the same node, zone, etc. as some other pod(s)).
                              properties:
                                preferredDuringSchedulingIgnoredDuringExecution:
                                  description: >-
                                    The scheduler will prefer to schedule pods to nodes that satisfy the
                                    anti-affinity expressions specified by this field, but it may choose a node that violates
                                    one or more of the expressions. The node that is most preferred is the one with
                                    the greatest sum of weights, i.e. for each node that meets all of the scheduling
                                    requirements (resource request, requiredDuringScheduling anti-affinity expressions,
                                    etc.), compute a sum by iterating through the elements of this field and adding
                                    "weight" to the sum if the node has pods which matches the corresponding
                                    podAffinityTerm; the node(s) with the highest sum are the most preferred.
                                  items:
                                    description: >-
                                      The weights of all of the matched WeightedPodAffinityTerm fields are added
                                      per-node to find the most preferred node(s)
                                    properties:
                                      podAffinityTerm:
                                        description: Required. A pod affinity term, associated with the corresponding weight.
                                        properties:
                                          labelSelector:
                                            description: >-
                                              A label query over a set of resources, in this case pods. If it's null, this
                                              PodAffinityTerm matches with no Pods.
                                            properties:
                                              matchExpressions:
                                                description: >-
                                                  matchExpressions is a list of label selector requirements. The requirements are
                                                  ANDed.
                                                items:
                                                  description: >-
                                                    A label selector requirement is a selector that contains values, a key, and an
                                                    operator that relates the key and values.
                                                  properties:
                                                    key:
                                                      description: key is the label key that the selector applies to.
                                                      type: string
                                                    operator:
                                                      description: >-
                                                        operator represents a key's relationship to a set of values. Valid operators
                                                        are In, NotIn, Exists and DoesNotExist.
                                                      type: string
                                                    values:
                                                      description: >-
                                                        values is an array of string values. If the operator is In or NotIn, the values
                                                        array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                        array must be empty. This array is replaced during a strategic merge patch.
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                description: >-
                                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                  matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                  "key", the operator is "In", and the values array contains only "value". The
                                                  requirements are ANDed.
                                                type: object
                                            type: object
                                          matchLabelKeys:
                                            description: >-
                                              MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                              into consideration. The keys are used to lookup values from the incoming pod
                                              labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                              select the group of existing pods which pods will be taken into consideration for
                                              the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                              labels will be ignored. The default value is empty. The same key is forbidden to
                                              exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                              set when labelSelector isn't set.
                                            items:
                                              type: string
                                            type: array
                                          mismatchLabelKeys:
                                            description: >-
                                              MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                              into consideration. The keys are used to lookup values from the incoming pod
                                              labels, those key-value labels are merged with `labelSelector` as `key notin
                                              (value)` to select the group of existing pods which pods will be taken into
                                              consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                              incoming pod labels will be ignored. The default value is empty. The same key is
                                              forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                              cannot be set when labelSelector isn't set.
                                            items:
                                              type: string
                                            type: array
                                          namespaceSelector:
                                            description: >-
                                              A label query over the set of namespaces that the term applies to. The term is
                                              applied to the union of the namespaces selected by this field and the ones listed
                                              in the namespaces field. null selector and null or empty namespaces list means
                                              "this pod's namespace". An empty selector ({}) matches all namespaces.
                                            properties:
                                              matchExpressions:
                                                description: >-
                                                  matchExpressions is a list of label selector requirements. The requirements are
                                                  ANDed.
                                                items:
                                                  description: >-
                                                    A label selector requirement is a selector that contains values, a key, and an
                                                    operator that relates the key and values.
                                                  properties:
                                                    key:
                                                      description: key is the label key that the selector applies to.
                                                      type: string
                                                    operator:
                                                      description: >-
                                                        operator represents a key's relationship to a set of values. Valid operators
                                                        are In, NotIn, Exists and DoesNotExist.
                                                      type: string
                                                    values:
                                                      description: >-
                                                        values is an array of string values. If the operator is In or NotIn, the values
                                                        array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                        array must be empty. This array is replaced during a strategic merge patch.
                                                      items:
                                                        type: string
                                                      type: array
                                                  required:
                                                  - key
                                                  - operator
                                                  type: object
                                                type: array
                                              matchLabels:
                                                additionalProperties:
                                                  type: string
                                                description: >-
                                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                                  matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                                  "key", the operator is "In", and the values array contains only "value". The
                                                  requirements are ANDed.
                                                type: object
                                            type: object
                                          namespaces:
                                            description: >-
                                              namespaces specifies a static list of namespace names that the term applies to.
                                              The term is applied to the union of the namespaces listed in this field and the
                                              ones selected by namespaceSelector. null or empty namespaces list and null
                                              namespaceSelector means "this pod's namespace".
                                            items:
                                              type: string
                                            type: array
                                          topologyKey:
                                            description: >-
                                              This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                              the pods matching the labelSelector in the specified namespaces, where
                                              co-located is defined as running on a node whose value of the label with key topologyKey
                                              matches that of any node on which any of the selected pods is running. Empty
                                              topologyKey is not allowed.
                                            type: string
                                        required:
                                        - topologyKey
                                        type: object
                                      weight:
                                        description: >-
                                          weight associated with matching the corresponding podAffinityTerm, in the range
                                          1-100.
                                        format: int32
                                        type: integer
                                    required:
                                    - podAffinityTerm
                                    - weight
                                    type: object
                                  type: array
                                requiredDuringSchedulingIgnoredDuringExecution:
                                  description: >-
                                    If the anti-affinity requirements specified by this field are not met at
                                    scheduling time, the pod will not be scheduled onto the node. If the anti-affinity
                                    requirements specified by this field cease to be met at some point during pod
                                    execution (e.g. due to a pod label update), the system may or may not try to eventually
                                    evict the pod from its node. When there are multiple elements, the lists of nodes
                                    corresponding to each podAffinityTerm are intersected, i.e. all terms must be
                                    satisfied.
                                  items:
                                    description: >-
                                      Defines a set of pods (namely those matching the labelSelector relative to the
                                      given namespace(s)) that this pod should be co-located (affinity) or not
                                      co-located (anti-affinity) with, where co-located is defined as running on a node whose
                                      value of the label with key <topologyKey> matches that of any node on which a pod
                                      of the set of pods is running
                                    properties:
                                      labelSelector:
                                        description: >-
                                          A label query over a set of resources, in this case pods. If it's null, this
                                          PodAffinityTerm matches with no Pods.
                                        properties:
                                          matchExpressions:
                                            description: >-
                                              matchExpressions is a list of label selector requirements. The requirements are
                                              ANDed.
                                            items:
                                              description: >-
                                                A label selector requirement is a selector that contains values, a key, and an
                                                operator that relates the key and values.
                                              properties:
                                                key:
                                                  description: key is the label key that the selector applies to.
                                                  type: string
                                                operator:
                                                  description: >-
                                                    operator represents a key's relationship to a set of values. Valid operators
                                                    are In, NotIn, Exists and DoesNotExist.
                                                  type: string
                                                values:
                                                  description: >-
                                                    values is an array of string values. If the operator is In or NotIn, the values
                                                    array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                    array must be empty. This array is replaced during a strategic merge patch.
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            description: >-
                                              matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                              matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                              "key", the operator is "In", and the values array contains only "value". The
                                              requirements are ANDed.
                                            type: object
                                        type: object
                                      matchLabelKeys:
                                        description: >-
                                          MatchLabelKeys is a set of pod label keys to select which pods will be taken
                                          into consideration. The keys are used to lookup values from the incoming pod
                                          labels, those key-value labels are merged with `labelSelector` as `key in (value)` to
                                          select the group of existing pods which pods will be taken into consideration for
                                          the incoming pod's pod (anti) affinity. Keys that don't exist in the incoming pod
                                          labels will be ignored. The default value is empty. The same key is forbidden to
                                          exist in both matchLabelKeys and labelSelector. Also, matchLabelKeys cannot be
                                          set when labelSelector isn't set.
                                        items:
                                          type: string
                                        type: array
                                      mismatchLabelKeys:
                                        description: >-
                                          MismatchLabelKeys is a set of pod label keys to select which pods will be taken
                                          into consideration. The keys are used to lookup values from the incoming pod
                                          labels, those key-value labels are merged with `labelSelector` as `key notin
                                          (value)` to select the group of existing pods which pods will be taken into
                                          consideration for the incoming pod's pod (anti) affinity. Keys that don't exist in the
                                          incoming pod labels will be ignored. The default value is empty. The same key is
                                          forbidden to exist in both mismatchLabelKeys and labelSelector. Also, mismatchLabelKeys
                                          cannot be set when labelSelector isn't set.
                                        items:
                                          type: string
                                        type: array
                                      namespaceSelector:
                                        description: >-
                                          A label query over the set of namespaces that the term applies to. The term is
                                          applied to the union of the namespaces selected by this field and the ones listed
                                          in the namespaces field. null selector and null or empty namespaces list means
                                          "this pod's namespace". An empty selector ({}) matches all namespaces.
                                        properties:
                                          matchExpressions:
                                            description: >-
                                              matchExpressions is a list of label selector requirements. The requirements are
                                              ANDed.
                                            items:
                                              description: >-
                                                A label selector requirement is a selector that contains values, a key, and an
                                                operator that relates the key and values.
                                              properties:
                                                key:
                                                  description: key is the label key that the selector applies to.
                                                  type: string
                                                operator:
                                                  description: >-
                                                    operator represents a key's relationship to a set of values. Valid operators
                                                    are In, NotIn, Exists and DoesNotExist.
                                                  type: string
                                                values:
                                                  description: >-
                                                    values is an array of string values. If the operator is In or NotIn, the values
                                                    array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                                    array must be empty. This array is replaced during a strategic merge patch.
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            description: >-
                                              matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                              matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                              "key", the operator is "In", and the values array contains only "value". The
                                              requirements are ANDed.
                                            type: object
                                        type: object
                                      namespaces:
                                        description: >-
                                          namespaces specifies a static list of namespace names that the term applies to.
                                          The term is applied to the union of the namespaces listed in this field and the
                                          ones selected by namespaceSelector. null or empty namespaces list and null
                                          namespaceSelector means "this pod's namespace".
                                        items:
                                          type: string
                                        type: array
                                      topologyKey:
                                        description: >-
                                          This pod should be co-located (affinity) or not co-located (anti-affinity) with
                                          the pods matching the labelSelector in the specified namespaces, where
                                          co-located is defined as running on a node whose value of the label with key topologyKey
                                          matches that of any node on which any of the selected pods is running. Empty
                                          topologyKey is not allowed.
                                        type: string
                                    required:
                                    - topologyKey
                                    type: object
                                  type: array
                              type: object
                          type: object
                        annotations:
                          additionalProperties:
                            type: string
                          description: >-
                            For the Job and its pod. On GKE Autopilot, set
                            cluster-autoscaler.kubernetes.io/safe-to-evict to "true".
                          type: object
                        dedicated:
                          description: >-
                            Never share a Job with another HelmChart. The default is true with a script or
                            an exec post-renderer.
                          type: boolean
                        env:
                          description: As on a container.
                          items:
                            description: EnvVar represents an environment variable present in a Container.
                            properties:
                              name:
                                description: Name of the environment variable. Must be a C_IDENTIFIER.
                                type: string
                              value:
                                description: "Variable references $(VAR_NAME) are expanded using the previously defined environment variables in the container and any service environment variables. If a variable cannot be resolved, the reference in the input string will be unchanged. Double $$ are reduced to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e. \"$$(VAR_NAME)\" will produce the string literal \"$(VAR_NAME)\". Escaped references will never be expanded, regardless of whether the variable exists or not. Defaults to \"\"."
                                type: string
                              valueFrom:
                                description: >-
                                  Source for the environment variable's value. Cannot be used if value is not
                                  empty.
                                properties:
                                  configMapKeyRef:
                                    description: Selects a key of a ConfigMap.
                                    properties:
                                      key:
                                        description: The key to select.
                                        type: string
                                      name:
                                        description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                        type: string
                                      optional:
                                        description: Specify whether the ConfigMap or its key must be defined
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                  fieldRef:
                                    description: "Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`, spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs."
                                    properties:
                                      apiVersion:
                                        description: Version of the schema the FieldPath is written in terms of, defaults to "v1".
                                        type: string
                                      fieldPath:
                                        description: Path of the field to select in the specified API version.
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  resourceFieldRef:
                                    description: "Selects a resource of the container: only resources limits and requests (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported."
                                    properties:
                                      containerName:
                                        description: "Container name: required for volumes, optional for env vars"
                                        type: string
                                      divisor:
                                        description: Specifies the output format of the exposed resources, defaults to "1"
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        description: "Required: resource to select"
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                  secretKeyRef:
                                    description: Selects a key of a secret in the pod's namespace
                                    properties:
                                      key:
                                        description: The key of the secret to select from.  Must be a valid secret key.
                                        type: string
                                      name:
                                        description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                        type: string
                                      optional:
                                        description: Specify whether the Secret or its key must be defined
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                type: object
                            required:
                            - name
                            type: object
                          type: array
                        files:
                          description: Secrets and ConfigMaps whose keys become executable files under /files.
                          items:
                            description: Exactly one of a Secret and a ConfigMap.
                            properties:
                              configMapRef:
                                description: A ConfigMap.
                                properties:
                                  name:
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                              secretRef:
                                description: Or a Secret.
                                properties:
                                  name:
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                            type: object
                          type: array
                        image:
                          description: An image with job-runner and helm on PATH. Build it FROM the runner's image.
                          type: string
                        imagePullSecrets:
                          description: As on a pod.
                          items:
                            properties:
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                        labels:
                          additionalProperties:
                            type: string
                          description: For the Job and its pod.
                          type: object
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: As on a pod.
                          type: object
                        priorityClassName:
                          description: As on a pod.
                          type: string
                        resources:
                          description: |-
                            Requests and limits, or cpu and memory with min and max. The default requests 50m and 64Mi, with a limit of
                            1Gi. Naming a resource drops its defaults.
                          properties:
                            cpu:
                              description: In place of requests and limits.
                              properties:
                                max:
                                  description: The limit.
                                  type: string
                                min:
                                  description: The request.
                                  type: string
                              type: object
                            limits:
                              additionalProperties:
                                description: >-
                                  IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                                  YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                                  This allows you to have, for example, a JSON field that can accept a name or number.
                                x-kubernetes-int-or-string: true
                              description: As on a container.
                              type: object
                            memory:
                              description: As cpu.
                              properties:
                                max:
                                  description: The limit.
                                  type: string
                                min:
                                  description: The request.
                                  type: string
                              type: object
                            requests:
                              additionalProperties:
                                description: >-
                                  IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                                  YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                                  This allows you to have, for example, a JSON field that can accept a name or number.
                                x-kubernetes-int-or-string: true
                              description: As on a container.
                              type: object
                          type: object
                        securityContext:
                          description: The pod's user and groups, where admission demands them. None may be 0.
                          properties:
                            fsGroup:
                              description: As on a pod.
                              format: int32
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                            runAsGroup:
                              description: As on a pod.
                              format: int32
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                            runAsUser:
                              description: Default the image's, or with runAsGroup 65532.
                              format: int32
                              maximum: 2147483647
                              minimum: 1
                              type: integer
                            supplementalGroups:
                              description: As on a pod.
                              items:
                                format: int32
                                maximum: 2147483647
                                minimum: 1
                                type: integer
                              type: array
                          type: object
                        tolerations:
                          description: As on a pod.
                          items:
                            description: >-
                              The pod this Toleration is attached to tolerates any taint that matches the
                              triple <key,value,effect> using the matching operator <operator>.
                            properties:
                              effect:
                                description: >-
                                  Effect indicates the taint effect to match. Empty means match all taint
                                  effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                type: string
                              key:
                                description: >-
                                  Key is the taint key that the toleration applies to. Empty means match all
                                  taint keys. If the key is empty, operator must be Exists; this combination means to
                                  match all values and all keys.
                                type: string
                              operator:
                                description: >-
                                  Operator represents a key's relationship to the value. Valid operators are
                                  Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                                  that a pod can tolerate all taints of a particular category.
                                type: string
                              tolerationSeconds:
                                description: >-
                                  TolerationSeconds represents the period of time the toleration (which must be
                                  of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                                  default, it is not set, which means tolerate the taint forever (do not evict). Zero
                                  and negative values will be treated as 0 (evict immediately) by the system.
                                format: int64
                                type: integer
                              value:
                                description: >-
                                  Value is the taint value the toleration matches to. If the operator is Exists,
                                  the value should be empty, otherwise just a regular string.
                                type: string
                            type: object
                          type: array
                      type: object
                    kubeConfig:
                      description: Install in another cluster. Values, locks and the export stay in this one.
                      properties:
                        secretRef:
                          description: >-
                            A Secret with a kubeconfig (default key value) that names no file and no
                            program.
                          properties:
                            key:
                              type: string
                            name:
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                      required:
                      - secretRef
                      type: object
                    name:
                      description: Default release.name.
                      type: string
                    needs:
                      description: Steps that must be Ready first. Default the step before; [] starts at once.
                      items:
                        type: string
                      type: array
                    onFailure:
                      description: >-
                        Keep (default) leaves a failed revision. Rollback returns to the last good one;
                        it never uninstalls.
                      enum:
                      - Keep
                      - Rollback
                      type: string
                    postInstall:
                      description: Bash, run after each install or upgrade.
                      type: string
                    postRenderers:
                      description: Run in order on the rendered manifests.
                      items:
                        description: Exactly one of patches, exec and imageLock.
                        properties:
                          exec:
                            description: A program that reads manifests on stdin and prints them on stdout.
                            properties:
                              command:
                                description: The program and its arguments. No shell reads them.
                                items:
                                  type: string
                                minItems: 1
                                type: array
                            required:
                            - command
                            type: object
                          imageLock:
                            description: >-
                              An imgpkg ImagesLock or kbld Config, from exactly one of configMapRef,
                              secretRef, inline and path.
                            properties:
                              configMapRef:
                                description: The key defaults to images.yml.
                                properties:
                                  key:
                                    type: string
                                  name:
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                              inline:
                                description: The lock as text.
                                type: string
                              path:
                                description: A file, relative to the manifest.
                                type: string
                              secretRef:
                                description: The key defaults to images.yml.
                                properties:
                                  key:
                                    type: string
                                  name:
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                required:
                                - name
                                type: object
                              strict:
                                description: Refuse an image that is neither locked nor a digest. Default true.
                                type: boolean
                            type: object
                          patches:
                            description: Kustomize's `patches`.
                            items:
                              properties:
                                patch:
                                  description: A strategic-merge or JSON patch.
                                  type: string
                                target:
                                  description: "As in kustomize: group, version, kind, name, namespace, labelSelector and annotationSelector."
                                  properties:
                                    annotationSelector:
                                      type: string
                                    group:
                                      type: string
                                    kind:
                                      type: string
                                    labelSelector:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    version:
                                      type: string
                                  type: object
                              required:
                              - patch
                              type: object
                            type: array
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of patches, exec and imageLock
                          rule: "(has(self.patches) ? 1 : 0) + (has(self.exec) ? 1 : 0) + (has(self.imageLock) ? 1 : 0) == 1"
                      maxItems: 50
                      type: array
                    postUninstall:
                      description: Bash, run after the uninstall.
                      type: string
                    preInstall:
                      description: Bash, run before each install or upgrade.
                      type: string
                    preUninstall:
                      description: Bash, run before the uninstall.
                      type: string
                    promoteFrom:
                      description: Take exactly the chart that this earlier step runs.
                      type: string
                    pruneVolumes:
                      description: |-
                        Let an upgrade, a rollback or a removal delete the release's PersistentVolumeClaims and volumes. By
                        default they are kept.
                      type: boolean
                    rbac:
                      description: What the operator grants to the Job's own account.
                      properties:
                        rules:
                          description: Extra rules for the release's Role, in a trusted namespace.
                          items:
                            description: >-
                              PolicyRule holds information that describes a policy rule, but does not contain
                              information about who the rule applies to or which namespace the rule applies to.
                            properties:
                              apiGroups:
                                description: >-
                                  APIGroups is the name of the APIGroup that contains the resources.  If multiple
                                  API groups are specified, any action requested against one of the enumerated
                                  resources in any API group will be allowed. "" represents the core API group and "*"
                                  represents all API groups.
                                items:
                                  type: string
                                type: array
                              nonResourceURLs:
                                description: >-
                                  NonResourceURLs is a set of partial urls that a user should have access to.  *s
                                  are allowed, but only as the full, final step in the path Since non-resource
                                  URLs are not namespaced, this field is only applicable for ClusterRoles referenced
                                  from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods"
                                  or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                                items:
                                  type: string
                                type: array
                              resourceNames:
                                description: >-
                                  ResourceNames is an optional white list of names that the rule applies to.  An
                                  empty set means that everything is allowed.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: >-
                                  Resources is a list of resources this rule applies to. '*' represents all
                                  resources.
                                items:
                                  type: string
                                type: array
                              verbs:
                                description: >-
                                  Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this
                                  rule. '*' represents all verbs.
                                items:
                                  type: string
                                type: array
                            required:
                            - verbs
                            type: object
                          type: array
                        scope:
                          description: >-
                            Namespace, or Cluster in a trusted namespace. Default the operator's
                            --default-scope.
                          enum:
                          - Namespace
                          - Cluster
                          type: string
                      type: object
                    recreate:
                      description: Objects to delete and create again when an immutable field changes.
                      items:
                        description: >-
                          Never a PersistentVolumeClaim, volume, CRD or Namespace. A StatefulSet keeps
                          its pods and claims.
                        properties:
                          kind:
                            description: Never a PersistentVolumeClaim, PersistentVolume, CRD or Namespace.
                            minLength: 1
                            type: string
                          name:
                            description: Absent means every object of the kind.
                            type: string
                        required:
                        - kind
                        type: object
                      maxItems: 100
                      type: array
                    release:
                      description: The name and namespace cannot be added, changed or removed later.
                      properties:
                        createNamespace:
                          description: Create the namespace. No uninstall removes it.
                          type: boolean
                        description:
                          description: Of each new revision, as `helm history` shows it.
                          type: string
                        labels:
                          additionalProperties:
                            type: string
                          description: >-
                            Labels for the release's record, set without a new revision. The value "null"
                            removes one.
                          type: object
                        maxHistory:
                          description: Revisions to keep; 0 keeps all. Default $HELM_MAX_HISTORY, or 10.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        name:
                          description: Default metadata.name. At most 53 characters.
                          maxLength: 53
                          minLength: 1
                          type: string
                        namespace:
                          description: Default metadata.namespace.
                          maxLength: 63
                          minLength: 1
                          type: string
                      type: object
                    retries:
                      description: Further runs after a retryable failure. Default 3.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    serverSide:
                      description: |-
                        Apply on the server, which needs Helm 4. A change makes a revision. Unset keeps the way the release was
                        first applied.
                      type: boolean
                    serviceAccountName:
                      description: Run as this account; the operator then grants nothing.
                      type: string
                    skipSchemaValidation:
                      description: Do not check the values against the chart's schema.
                      type: boolean
                    suspend:
                      description: Start no Jobs.
                      type: boolean
                    test:
                      description: Run the chart's tests; a failure fails the run.
                      type: boolean
                    timeout:
                      description: >-
                        The limit for each wait, hook, script and post-renderer, such as 90s. Default
                        5m.
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                      type: string
                    valuesFrom:
                      description: Values from Secrets and ConfigMaps; later entries win.
                      items:
                        description: Values from exactly one of a Secret, a ConfigMap and a file.
                        properties:
                          configMapRef:
                            description: As secretRef.
                            properties:
                              key:
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                              namespace:
                                type: string
                            required:
                            - name
                            type: object
                          optional:
                            description: Go on if the object, key or file is missing.
                            type: boolean
                          path:
                            description: >-
                              A file, relative to the manifest. For the command line only; `job-runner
                              manifests` makes an object of it.
                            type: string
                          secretRef:
                            description: The default key is values.yaml, and the default namespace the HelmChart's.
                            properties:
                              key:
                                type: string
                              name:
                                maxLength: 253
                                minLength: 1
                                type: string
                              namespace:
                                type: string
                            required:
                            - name
                            type: object
                          targetPath:
                            description: >-
                              Put the key's text, as one string, at this path, such as db.hosts[0]. Wins over
                              all other values.
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: set exactly one of secretRef and configMapRef, or on the command line, path
                          rule: "(has(self.secretRef) ? 1 : 0) + (has(self.configMapRef) ? 1 : 0) + (has(self.path) ? 1 : 0) == 1"
                      maxItems: 100
                      type: array
                    wait:
                      description: >-
                        Wait until the release's objects are ready, and on uninstall until they are
                        gone. Default true.
                      type: boolean
                    waitForJobs:
                      description: Also wait until Jobs have completed.
                      type: boolean
                    waitStrategy:
                      description: "On Helm 4: Watcher (default), or Legacy to wait as Helm 3 does, and so for no custom resource."
                      enum:
                      - Watcher
                      - Legacy
                      type: string
                    windows:
                      description: >-
                        A change starts only inside an Allow window, if there is one, and never inside
                        a Deny window.
                      items:
                        description: Either `schedule` and `duration`, or `from` and `until`.
                        properties:
                          duration:
                            description: For how long it then stays open, such as 6h.
                            type: string
                          from:
                            description: >-
                              When it opens once, such as 2027-12-20T00:00:00Z. Absent means that it has
                              opened.
                            type: string
                          kind:
                            description: Allow or Deny. Where they overlap, Deny wins.
                            enum:
                            - Allow
                            - Deny
                            type: string
                          reason:
                            description: Shown while a change waits for it.
                            type: string
                          schedule:
                            description: When it opens, as the five fields of cron, such as "0 9 * * 1-4".
                            type: string
                          timeZone:
                            description: Of the schedule, such as Europe/Berlin. Default UTC.
                            type: string
                          until:
                            description: When that ends. Absent means never.
                            type: string
                        required:
                        - kind
                        type: object
                      maxItems: 20
                      type: array
                  type: object
                maxItems: 200
                type: array
              rbac:
                description: For steps that set none.
                properties:
                  rules:
                    description: Extra rules for the release's Role, in a trusted namespace.
                    items:
                      description: >-
                        PolicyRule holds information that describes a policy rule, but does not contain
                        information about who the rule applies to or which namespace the rule applies to.
                      properties:
                        apiGroups:
                          description: >-
                            APIGroups is the name of the APIGroup that contains the resources.  If multiple
                            API groups are specified, any action requested against one of the enumerated
                            resources in any API group will be allowed. "" represents the core API group and "*"
                            represents all API groups.
                          items:
                            type: string
                          type: array
                        nonResourceURLs:
                          description: >-
                            NonResourceURLs is a set of partial urls that a user should have access to.  *s
                            are allowed, but only as the full, final step in the path Since non-resource
                            URLs are not namespaced, this field is only applicable for ClusterRoles referenced
                            from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods"
                            or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                          items:
                            type: string
                          type: array
                        resourceNames:
                          description: >-
                            ResourceNames is an optional white list of names that the rule applies to.  An
                            empty set means that everything is allowed.
                          items:
                            type: string
                          type: array
                        resources:
                          description: >-
                            Resources is a list of resources this rule applies to. '*' represents all
                            resources.
                          items:
                            type: string
                          type: array
                        verbs:
                          description: >-
                            Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this
                            rule. '*' represents all verbs.
                          items:
                            type: string
                          type: array
                      required:
                      - verbs
                      type: object
                    type: array
                  scope:
                    description: >-
                      Namespace, or Cluster in a trusted namespace. Default the operator's
                      --default-scope.
                    enum:
                    - Namespace
                    - Cluster
                    type: string
                type: object
              serviceAccountName:
                description: For steps that set none.
                type: string
              suspend:
                description: For steps that set none.
                type: boolean
            required:
            - pipeline
            type: object
            x-kubernetes-validations:
            - message: a step needs release.name
              rule: >-
                has(self.defaults) && has(self.defaults.release) &&
                has(self.defaults.release.name) || self.pipeline.all(step, has(step.release) && has(step.release.name))
            - message: a step's chart.url is required, or else chart.configMapRef
              rule: >-
                has(self.defaults) && has(self.defaults.chart) || self.pipeline.all(step,
                has(step.chart) && has(step.chart.url) != has(step.chart.configMapRef))
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                description: As a HelmChart's. It is Stalled only when no step can go on.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              forceToken:
                description: >-
                  The last value of the force-reconcile annotation that was passed on to the
                  steps.
                type: string
              inherited:
                description: Kloudlite's operator ran this, and its steps have no HelmCharts yet.
                type: boolean
              isReady:
                description: Whether Ready is True.
                type: boolean
              lastReadyGeneration:
                description: The last generation that was Ready.
                format: int64
                type: integer
              notifications:
                description: What has been told to the operator's receivers, and what is still to be.
                properties:
                  announced:
                    description: What has been announced, and still holds.
                    items:
                      properties:
                        key:
                          description: >-
                            What it is about, such as a plan or a spec. It is announced again when this
                            changes.
                          type: string
                        kind:
                          description: What was announced.
                          enum:
                          - awaiting-approval
                          - deployed
                          - failed
                          - unhealthy
                          - drifted
                          - halted
                          - recovered
                          type: string
                        step:
                          description: Of a pipeline.
                          type: string
                      type: object
                    type: array
                  count:
                    description: How many there have been.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  owner:
                    description: >-
                      The UID of the object. A status that is restored to another has no
                      notifications to send.
                    type: string
                  pending:
                    description: Those that a receiver has yet to get, oldest first.
                    items:
                      properties:
                        approval:
                          description: The approval that it went by.
                          properties:
                            by:
                              description: >-
                                The approver's name, as the API server knows it. Absent if the approval gave
                                none.
                              type: string
                            plan:
                              description: The id of the plan.
                              type: string
                            unverified:
                              description: >-
                                No admission policy has checked that name, so anyone who may edit the HelmChart
                                could have written it.
                              type: boolean
                          type: object
                        at:
                          description: When it happened.
                          format: date-time
                          type: string
                        chart:
                          description: The name of its chart.
                          type: string
                        command:
                          description: What to run next.
                          type: string
                        kind:
                          description: It ends the event's type.
                          enum:
                          - awaiting-approval
                          - deployed
                          - failed
                          - unhealthy
                          - drifted
                          - halted
                          - recovered
                          type: string
                        message:
                          description: The cause, in words.
                          type: string
                        number:
                          description: It counts the object's notices, and ends the event's id.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        plan:
                          description: The id of a plan that awaits approval.
                          type: string
                        problem:
                          description: "For a recovery: what has ended."
                          enum:
                          - awaiting-approval
                          - deployed
                          - failed
                          - unhealthy
                          - drifted
                          - halted
                          - recovered
                          type: string
                        reason:
                          description: The reason of the run or the condition.
                          type: string
                        receivers:
                          description: The names of the receivers that have yet to get it.
                          items:
                            type: string
                          type: array
                        revision:
                          description: The revision that was deployed.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        step:
                          description: Of a pipeline.
                          type: string
                        version:
                          description: The version of its chart.
                          type: string
                      type: object
                    type: array
                type: object
              observedGeneration:
                description: The generation that this status is about.
                format: int64
                type: integer
              phase:
                description: PENDING, RUNNING, FAILED or SUCCEEDED.
                type: string
              skipRequest:
                description: The last request of `job-runner reconcile --now`.
                properties:
                  at:
                    description: When the operator first saw it.
                    format: date-time
                    type: string
                  generation:
                    description: The generation that it was made for.
                    format: int64
                    type: integer
                  token:
                    description: The value of the force-reconcile annotation.
                    type: string
                type: object
              steps:
                description: One for each step.
                items:
                  properties:
                    dueSince:
                      description: "For a wave: since when the steps before it have let it change. Their health is looked at once more after this."
                      format: date-time
                      type: string
                    helmChart:
                      description: The HelmChart that runs it. Absent with `forEach`.
                      type: string
                    members:
                      description: "With `forEach`: how far its members are."
                      properties:
                        failed:
                          description: Those that have failed, or were rolled back.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        left:
                          description: Those that no longer match, and still have their release.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        ready:
                          description: Those that have done so, and are Ready.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        total:
                          description: Those that match.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        updated:
                          description: Those that have begun to apply the step as it is now.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                      type: object
                    message:
                      description: Of its Ready condition.
                      type: string
                    name:
                      description: The step's.
                      type: string
                    phase:
                      description: That HelmChart's.
                      type: string
                    plan:
                      description: >-
                        The id of its plan, while that awaits approval. With `forEach`, one id for the
                        plans of all members.
                      type: string
                    reason:
                      description: Of its Ready condition.
                      type: string
                    revision:
                      description: Of its release.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    rollout:
                      description: "With `forEach`: when its members last began to change."
                      properties:
                        earlierStartedAt:
                          description: The same for the last one before it that upgraded a member.
                          format: date-time
                          type: string
                        isOver:
                          description: Every member has had its turn, so the next one begins another roll-out.
                          type: boolean
                        startedAt:
                          description: When the first member got its turn.
                          format: date-time
                          type: string
                      type: object
                    spec:
                      description: "For a wave: a digest of the spec that its members are to have."
                      type: string
                  type: object
                type: array
              summary:
                description: One short line, for `kubectl get`.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
