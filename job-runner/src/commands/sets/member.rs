//! What a set's list records of a release. Pure.

use std::collections::{BTreeMap, HashMap, HashSet};

use helm_job_api::{
    HelmChart,
    chart::DeletionPolicy,
    names::{is_dns_label, is_dns_subdomain},
};
use job_runner_engine::input::{Declaration, Place};
use url::form_urlencoded;

/// Clusters store each as one word, a URL's query. It has no script: whoever can write the list could run it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    /// As [`Declaration::full_release`] gives it.
    pub release: String,
    /// `namespace/name` of its HelmChart, of its pipeline, and with commas, of those that it depends on.
    pub key: String,
    pipeline: String,
    needs: String,
    /// For a member of a step with `forEach`: the names of that step, and of its Secret or Namespace.
    pub step: String,
    pub member: String,
    pub place: Place,
    pub labels: BTreeMap<String, String>,
    timeout: String,
    pub is_orphaned: bool,
    pub is_suspended: bool,
    skips_hooks: bool,
    skips_wait: bool,
    pub has_scripts: bool,
    pub has_pre_uninstall: bool,
    prunes_volumes: bool,
}

/// A word of its own, which holds for the members after it.
const ROOT: &str = "root";

/// A pipeline's list of format 2 has only the release in each word.
pub fn from_words(words: &[String]) -> Vec<Member> {
    let mut root = String::new();
    let mut members = Vec::new();
    for word in words {
        match form_urlencoded::parse(word.as_bytes()).next() {
            Some((key, value)) if key == ROOT => root = value.into(),
            _ if !word.contains('=') => members.push(Member::of_release(word)),
            _ => {
                let mut member = Member::from_word(word);
                member.place.root.clone_from(&root);
                members.push(member);
            }
        }
    }
    members
}

pub fn into_words(members: Vec<Member>) -> Vec<String> {
    let mut root = String::new();
    let mut words = Vec::new();
    for member in members {
        if member.place.root != root {
            root.clone_from(&member.place.root);
            words.push(finished(form_urlencoded::Serializer::new(String::new()).append_pair(ROOT, &root)));
        }
        words.push(member.into_word());
    }
    words
}

fn finished(query: &mut form_urlencoded::Serializer<String>) -> String {
    query.finish().replace("%2F", "/")
}

impl Member {
    pub fn of_release(release: &str) -> Self {
        Self { release: release.into(), ..Self::default() }
    }

    pub fn of(declared: &Declaration) -> Self {
        let spec = &declared.chart.spec;
        let (step, member) = declared.membership.clone().unwrap_or_default();
        Self {
            step,
            member,
            release: declared.full_release(),
            key: declared.key(),
            pipeline: declared.pipeline.clone().unwrap_or_default(),
            needs: declared.needs.join(","),
            place: declared.place.clone(),
            labels: declared.labels.clone(),
            timeout: spec.timeout.clone().unwrap_or_default(),
            is_orphaned: spec.deletion_policy == Some(DeletionPolicy::Orphan),
            is_suspended: spec.is_suspended(),
            skips_hooks: !spec.runs_chart_hooks(),
            skips_wait: !spec.waits(),
            has_scripts: [&spec.pre_uninstall, &spec.post_uninstall].iter().any(|it| !it.trim().is_empty()),
            has_pre_uninstall: !spec.pre_uninstall.trim().is_empty(),
            prunes_volumes: declared.prunes_volumes_when_removed(),
        }
    }

    /// For its pipeline's own list, which has to hold thousands. The rest follows from the release's name.
    pub fn of_step(declared: &Declaration) -> Self {
        let mut member = Self { place: Place::default(), labels: BTreeMap::new(), ..Self::of(declared) };
        if declared.membership.is_some() {
            member.key.clear();
            member.pipeline.clear();
        }
        member
    }

    fn texts(&mut self) -> [(&'static str, &mut String); 9] {
        let Self { release, key, pipeline, needs, step, member, place, timeout, .. } = self;
        [
            ("release", release),
            ("key", key),
            ("pipeline", pipeline),
            ("needs", needs),
            ("step", step),
            ("member", member),
            ("file", &mut place.file),
            ("kustomization", &mut place.kustomization),
            ("timeout", timeout),
        ]
    }

    fn switches(&mut self) -> [(&'static str, &mut bool); 7] {
        [
            ("orphan", &mut self.is_orphaned),
            ("suspend", &mut self.is_suspended),
            ("no-hooks", &mut self.skips_hooks),
            ("no-wait", &mut self.skips_wait),
            ("scripts", &mut self.has_scripts),
            ("pre-uninstall", &mut self.has_pre_uninstall),
            ("prune-volumes", &mut self.prunes_volumes),
        ]
    }

    fn into_word(mut self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(self.texts().into_iter().filter(|(_, text)| !text.is_empty()));
        query.extend_keys_only::<_, &str>(
            self.switches().into_iter().filter(|(_, is_on)| **is_on).map(|(name, _)| name),
        );
        query.extend_pairs(self.labels.iter().map(|(key, value)| (format!("label.{key}"), value)));
        finished(&mut query)
    }

    fn from_word(word: &str) -> Self {
        let (pairs, mut member) =
            (BTreeMap::from_iter(form_urlencoded::parse(word.as_bytes()).into_owned()), Self::default());
        member
            .texts()
            .into_iter()
            .for_each(|(name, text)| *text = pairs.get(name).cloned().unwrap_or_default());
        member.switches().into_iter().for_each(|(name, is_on)| *is_on = pairs.contains_key(name));
        member.labels = pairs
            .into_iter()
            .filter_map(|(key, value)| Some((key.strip_prefix("label.")?.into(), value)))
            .collect();
        member
    }

    /// Enough to uninstall it, and to find its seals.
    pub fn chart(&self) -> HelmChart {
        let mut chart = Declaration::of_listed(&self.key, &self.release).chart;
        let spec = &mut chart.spec;
        (spec.chart_hooks, spec.wait) = (Some(!self.skips_hooks), Some(!self.skips_wait));
        spec.timeout = Some(self.timeout.clone()).filter(|text| !text.is_empty());
        spec.prune_volumes = self.prunes_volumes;
        chart
    }

    /// `None` also if the list does not hold a legal name.
    pub fn pipeline(&self) -> Option<&str> {
        let (namespace, name) = self.pipeline.split_once('/')?;
        (is_dns_label(namespace) && is_dns_subdomain(name)).then_some(&self.pipeline)
    }

    pub fn needs(&self) -> Vec<String> {
        self.needs.split(',').filter(|need| !need.is_empty()).map(String::from).collect()
    }
}

/// The list after an apply of `chosen`. If `is_whole`, they come first and in their order; otherwise each keeps its
/// place among those that were left out.
pub fn merged(listed: Vec<Member>, mut chosen: Vec<Member>, is_whole: bool) -> Vec<Member> {
    let earlier: HashMap<_, _> = listed.iter().map(|member| (&member.release, member)).collect();
    // One that is suspended still runs as it was last applied.
    for member in chosen.iter_mut().filter(|member| member.is_suspended) {
        let mut needs = member.needs();
        let before = earlier.get(&member.release).map(|it| it.needs()).unwrap_or_default();
        needs.extend(before.into_iter().filter(|need| !member.needs().contains(need)));
        member.needs = needs.join(",");
    }
    if is_whole {
        let releases: HashSet<_> = chosen.iter().map(|member| member.release.clone()).collect();
        return chosen
            .into_iter()
            .chain(listed.into_iter().filter(|it| !releases.contains(&it.release)))
            .collect();
    }
    let new: Vec<_> = chosen.extract_if(.., |member| !earlier.contains_key(&member.release)).collect();
    let mut updated: HashMap<_, _> =
        chosen.into_iter().map(|member| (member.release.clone(), member)).collect();
    listed.into_iter().map(|member| updated.remove(&member.release).unwrap_or(member)).chain(new).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    #[test]
    fn the_stored_form_never_changes() {
        let words = [
            "release=data/db&key=shop/database&file=a+b/db.yaml&timeout=9m&orphan&no-hooks&label.a.io/tier=x%26y",
            "root=/ci/a+b",
            "release=shop/web&key=shop/web&file=base/web.yaml&kustomization=prod/kustomization.yaml&prune-volumes",
        ];
        let members = from_words(&words.map(String::from));
        let [db, web] = &members[..] else { panic!("{members:?}") };
        assert!(db.is_orphaned && db.place.file == "a b/db.yaml" && db.labels["a.io/tier"] == "x&y");
        assert_eq!(Declaration { chart: db.chart(), ..Declaration::default() }.release(), "data/db");
        assert!(web.chart().spec.prune_volumes && web.place.root == "/ci/a b");
        assert_eq!(into_words(members), words);
        assert_eq!(from_words(&["far/db@home/edge".into()]), [Member::of_release("far/db@home/edge")]);
    }

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(128))]

        #[test]
        fn any_list_reads_back(places in vec(("(|/a|/b c|/%&=é)", "[a/ &=+%\n]{0,6}"), 0..5)) {
            let member = |(root, file)| Member { place: Place { root, file, ..Place::default() }, ..Member::of_release("a/b") };
            let members: Vec<_> = places.into_iter().map(member).collect();
            let stored = into_words(members.clone()).join(" ");
            prop_assert_eq!(from_words(&Vec::from_iter(stored.split_whitespace().map(String::from))), members);
        }
    }

    #[test]
    fn the_list_keeps_the_order_of_installation() {
        let after = |is_whole| {
            let all = |names: &[&str]| names.iter().map(|name| Member::of_release(name)).collect();
            String::from_iter(
                merged(all(&["a", "b", "c"]), all(&["d", "c"]), is_whole).into_iter().map(|it| it.release),
            )
        };
        assert_eq!([after(true), after(false)], ["dcab", "abcd"]);
    }

    #[test]
    fn a_suspended_member_still_needs_what_it_did() {
        for (now, expected) in [("release=a&needs=y&suspend", "y,x"), ("release=a&needs=y", "y")] {
            let all =
                merged(vec![Member::from_word("release=a&needs=x,y")], vec![Member::from_word(now)], true);
            assert_eq!(all[0].needs, expected);
        }
    }
}
