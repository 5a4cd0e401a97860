//! The values that `job-runner reconcile` gives the force-reconcile annotation: `[if-needed/][now/]TIME[/for/NAME]`.

use jiff::Timestamp;

use crate::names::UNFORCED_PREFIX;

const NOW_PREFIX: &str = "now/";
const SCOPE_MARK: &str = "/for/";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunToken<'a> {
    /// It asks for a revision even if nothing has changed.
    pub is_forced: bool,
    /// The run waits for no soak and no window.
    pub skips_waits: bool,
    /// Any other text does too, as anyone may write the annotation.
    pub time: Option<Timestamp>,
    /// On a pipeline: the one step, or the one HelmChart, that it is for.
    pub scope: Option<&'a str>,
}

impl<'a> RunToken<'a> {
    pub fn parse(text: &'a str) -> Self {
        let unforced = text.strip_prefix(UNFORCED_PREFIX);
        let text = unforced.unwrap_or(text);
        let now = text.strip_prefix(NOW_PREFIX);
        let text = now.unwrap_or(text);
        let (time, scope) = text.split_once(SCOPE_MARK).map_or((text, None), |(time, it)| (time, Some(it)));
        let time = time.parse().ok();
        Self { is_forced: unforced.is_none(), skips_waits: now.is_some(), time, scope: time.and(scope) }
    }

    pub fn is_for(&self, step: &str, helm_chart: &str) -> bool {
        self.scope.is_none_or(|scope| scope == step || scope == helm_chart)
    }
}

impl std::fmt::Display for RunToken<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(if self.is_forced { "" } else { UNFORCED_PREFIX })?;
        f.write_str(if self.skips_waits { NOW_PREFIX } else { "" })?;
        self.time.iter().try_for_each(|time| write!(f, "{time}"))?;
        self.scope.iter().try_for_each(|scope| write!(f, "{SCOPE_MARK}{scope}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{option, prelude::*};

    use super::*;

    #[test]
    fn any_other_text_forces_a_run_and_skips_nothing() {
        for text in ["true", "now", "ticket/for/web"] {
            let expected = RunToken { is_forced: true, skips_waits: false, time: None, scope: None };
            assert_eq!(RunToken::parse(text), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_token_reads_back(is_forced: bool, skips_waits: bool, scope in option::of("(a|/for/|now/){0,3}")) {
            let token = RunToken { is_forced, skips_waits, time: Some(Timestamp::UNIX_EPOCH), scope: scope.as_deref() };
            let text = token.to_string();
            prop_assert_eq!(RunToken::parse(&text), token);
        }
    }
}
