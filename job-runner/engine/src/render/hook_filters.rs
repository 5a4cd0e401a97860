//! Deciding which hooks Helm 3 runs, though it never shows hooks to a post-renderer.
//!
//! Helm is given a copy of the chart in which a hook's template edits its own output.

use std::collections::BTreeMap;

use base64::prelude::*;
use job_runner_core::{Result, formats::manifest::Document};

use super::Inputs;

/// Go template actions that take the hooks with a key in `$skipped` out of `$text`.
const SKIP: &str = r#"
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

/// Go template actions that put this template's entry in `$given` in place of the hooks in `$text`.
const REPLACE: &str = r#"
{{- $kept := "" }}
{{- range $document := regexSplit `(?m)^---` $text -1 }}
  {{- if not (hasKey (default dict (default dict (fromYaml $document).metadata).annotations) "helm.sh/hook") }}
    {{- $kept = print $kept "\n---\n" $document }}
  {{- end }}
{{- end }}
{{- $text = b64enc .Template.Name | get $given | b64dec | print $kept }}"#;

impl Inputs<'_> {
    /// `hooks` are the name of a template and the text of one of its hooks.
    pub(super) fn replace_hooks(&mut self, hooks: &[(String, String)]) -> Result<()> {
        let mut by_template = BTreeMap::<_, String>::new();
        for (template, text) in hooks {
            by_template.entry(template.as_str()).or_default().extend(["\n---\n", text]);
        }
        let entry = |(template, text)| {
            format!(" \"{}\" \"{}\"", BASE64_STANDARD.encode(template), BASE64_STANDARD.encode(text))
        };
        let entries: String = by_template.iter().map(entry).collect();
        let actions = format!("{{{{ $given := dict{entries} }}}}{REPLACE}");
        self.filter_templates(by_template.into_keys(), &actions)
    }

    pub(super) fn skip_hooks(&mut self, hooks: &[Document]) -> Result<()> {
        // In base64, because a chart's text must not become template text.
        let key = |hook: &Document| {
            let key = format!("{}/{}/{}", hook.kind(), hook.namespace_or(""), hook.name());
            format!(" \"{}\"", BASE64_STANDARD.encode(key))
        };
        let keys: String = hooks.iter().map(key).collect();
        let actions = format!("{{{{ $skipped := list{keys} }}}}{SKIP}");
        self.filter_templates(hooks.iter().filter_map(Document::source), &actions)
    }
}
