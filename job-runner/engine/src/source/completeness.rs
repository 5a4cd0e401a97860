//! Refusing a fetched chart that lacks something, whatever its source.
//!
//! An archive may be another's work, which its user cannot mend. A flaw that leaves the release whole is a warning there.

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::chart::{Chart, Files, is_lfs_pointer, own_path},
};

use super::outline::{Outline, incomplete};
use crate::os::Progress;

/// Whether the `.Files` of a template, followed by this text, may read the file.
fn may_read(after_files: &str, path: &str) -> bool {
    let argument = [".Get ", ".GetBytes ", ".GetString ", ".Lines ", ".Glob "]
        .iter()
        .find_map(|method| after_files.strip_prefix(method)?.trim_start().strip_prefix('"'));
    let fixed_start = argument.and_then(|text| text.split(['"', '*', '?', '[', '{', '\\']).next());
    fixed_start.is_none_or(|start| path.starts_with(start))
}

fn may_be_rendered(path: &str, files: &Files) -> bool {
    let is_read_by_helm = |path: &str| {
        ["templates/", "crds/", "values.", "Chart.yaml", "requirements.yaml"]
            .iter()
            .any(|start| own_path(path).starts_with(start))
    };
    let reads_it = |content: &[u8]| {
        String::from_utf8_lossy(content).split(".Files").skip(1).any(|after| may_read(after, own_path(path)))
    };
    is_read_by_helm(path) || files.iter().any(|(other, content)| is_read_by_helm(other) && reads_it(content))
}

fn check_lfs_files(files: &Files, progress: &Progress) -> Result<()> {
    let pointers = files.iter().filter(|(_, content)| is_lfs_pointer(content)).map(|(path, _)| path.as_str());
    let (needed, unused): (Vec<_>, Vec<_>) = pointers.partition(|path| may_be_rendered(path, files));
    if !needed.is_empty() {
        let message =
            format!("the chart is incomplete: it has Git LFS pointers in place of {}", needed.join(", "));
        let hint = "have it packaged again after `git lfs pull`, or use another version";
        return Err(Failure::new(Reason::ChartNotFound, message, hint));
    }
    if !unused.is_empty() {
        progress.warn(format!(
            "the chart has Git LFS pointers in place of {}, which no template reads",
            unused.join(", ")
        ));
    }
    Ok(())
}

/// Lets through the gaps that the values may switch off. Those are checked once the values are known.
pub(super) fn check(chart: &Chart, is_published: bool, progress: &Progress) -> Result<()> {
    check_lfs_files(chart.files(), progress)?;
    let outline = Outline::of(chart.files());
    let mut refused = Vec::new();
    for gap in outline.gaps(&Default::default()) {
        if gap.is_outermost() && !is_published || gap.leaves_objects_out() && !gap.is_conditional() {
            refused.push(gap);
        } else if !gap.leaves_objects_out() {
            progress.warn(format!("{gap}; that copy is used, as it was packaged"));
        }
    }
    if !refused.is_empty() {
        return Err(incomplete(&refused, chart.fetch_failure.clone()));
    }
    if let Some(failure) = &chart.fetch_failure {
        progress.warn(format!("the values must switch off what was not fetched: {}", failure.message));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";

    /// What becomes of a chart with these files.
    fn verdict(files: &[(&str, &str)], is_published: bool) -> &'static str {
        let files = [("Chart.yaml", "name: web")].iter().chain(files);
        let files = files.map(|(path, text)| (path.to_string(), text.as_bytes().to_vec())).collect();
        let progress = Progress::held("test");
        match Chart::from_files(&files).and_then(|chart| check(&chart, is_published, &progress)) {
            Err(failure) if failure.reason == Reason::ChartNotFound => "refused",
            Err(failure) => panic!("{failure:?}"),
            Ok(()) if progress.take_warnings().is_empty() => "passed",
            Ok(()) => "warned",
        }
    }

    #[test]
    fn a_pointer_in_an_archive_is_refused_if_it_may_be_rendered() {
        for (path, template, expected) in [
            ("logo.png", "", "warned"),
            ("logo.png", r#"{{ .Files.Get "conf/a" }}{{ $.Files.Glob "conf/*" }}"#, "warned"),
            ("conf/a", r#"{{ .Files.Get "conf/a" }}"#, "refused"),
            ("charts/db/conf/a", r#"{{ .Files.Glob "**" }}"#, "refused"),
            ("logo.png", "{{ .Files.Get .Values.file }}", "refused"),
            ("logo.png", "{{ range .Files }}", "refused"),
            ("crds/a.yaml", "", "refused"),
            ("charts/db.tgz", "", "refused"),
        ] {
            assert_eq!(
                verdict(&[(path, POINTER), ("templates/a", template)], true),
                expected,
                "{path} {template}"
            );
        }
        assert_eq!(verdict(&[("templates/a", &format!("# As in:\n{POINTER}"))], true), "passed");
    }

    #[test]
    fn a_gap_in_an_archive_is_refused_if_objects_would_be_missing_or_its_user_can_mend_it() {
        for (holder, entry, is_published, expected) in [
            ("", "name: db, version: 2.x", true, "warned"),
            ("", "name: db, version: 2.x", false, "refused"),
            ("", "name: db, version: 2.x, alias: main", true, "refused"),
            ("charts/api/", "name: db, version: 2.x", false, "warned"),
            ("charts/api/", "name: cache", true, "refused"),
            ("charts/api/", "name: cache, tags: [a]", false, "passed"),
        ] {
            let files = [
                (&*format!("{holder}Chart.yaml"), &*format!("{{name: a, dependencies: [{{{entry}}}]}}")),
                (&*format!("{holder}charts/db/Chart.yaml"), "{name: db, version: 1.0.0}"),
            ];
            assert_eq!(verdict(&files, is_published), expected, "{holder} {entry} {is_published}");
        }
    }
}
