//! Keeping a hook from running on Helm 3, which never shows hooks to a post-renderer.
//!
//! Helm is given a copy of the chart in which the hook's template takes it out of its own output.

use base64::prelude::*;
use job_runner_core::{Result, formats::manifest::Document};

use super::Inputs;

/// Go template actions that take the hooks with a key in `$skipped` out of `$text`.
const ACTIONS: &str = r#"
{{- $kept := "" }}
{{- range $document := regexSplit `(?m)^---` $text -1 }}
  {{- $head := fromYaml $document }}
  {{- if hasKey (default dict (default dict $head.metadata).annotations) "helm.sh/hook" }}
    {{- $objects := default (list $head) $head.items }}
    {{- $left := list }}
    {{- range $object := $objects }}
      {{- $metadata := default dict $object.metadata }}
      {{- $kind := default (trimSuffix "List" (toString $head.kind)) $object.kind }}
      {{- if not (has (printf "%v/%v/%v" $kind (default "" $metadata.namespace) $metadata.name | b64enc) $skipped) }}
        {{- $left = append $left $object }}
      {{- end }}
    {{- end }}
    {{- if not $left }}
      {{- $document = "" }}
    {{- else if lt (len $left) (len $objects) }}
      {{- $document = set $head "items" $left | toYaml }}
    {{- end }}
  {{- end }}
  {{- $kept = print $kept "\n---\n" $document }}
{{- end }}
{{- $text = $kept }}"#;

impl Inputs<'_> {
    pub(super) fn skip_hooks(&mut self, hooks: &[Document]) -> Result<()> {
        // In base64, because a chart's text must not become template text.
        let key = |hook: &Document| {
            let key = format!("{}/{}/{}", hook.kind(), hook.namespace_or(""), hook.name());
            format!(" \"{}\"", BASE64_STANDARD.encode(key))
        };
        let keys: String = hooks.iter().map(key).collect();
        let actions = format!("{{{{ $skipped := list{keys} }}}}{ACTIONS}");
        self.filter_templates(hooks.iter().filter_map(Document::source), &actions)
    }
}
