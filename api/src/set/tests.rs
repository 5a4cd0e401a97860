//! Each rule is a row. A member is written `KEY`, then any of `>NEED`, `@FILE` and `:STATE`.

use proptest::{collection::vec, prelude::*};

use super::*;

struct Written<'a> {
    key: String,
    needs: Vec<String>,
    origin: Origin,
    state: &'a str,
}

fn members(text: &str) -> impl Iterator<Item = Written<'_>> {
    text.split_whitespace().map(|word| {
        let (word, state) = word.split_once(':').unwrap_or((word, ""));
        let (word, file) = word.split_once('@').unwrap_or((word, ""));
        let mut keys = word.split('>').map(String::from);
        let origin = Origin { file: file.into(), ..Origin::default() };
        Written { key: keys.next().unwrap(), needs: keys.collect(), origin, state }
    })
}

fn summary(declared: &str, removed: &str) -> String {
    let as_declared = |Written { key, needs, origin, state }| {
        let progress = match state {
            "" => Progress::Applied,
            "pending" => Progress::Pending,
            "skipped" => Progress::Skipped,
            other => panic!("{other}"),
        };
        Declared { key, needs, origin, progress }
    };
    let as_removed = |Written { key, needs, origin, state }| {
        let standing = match state {
            "" => Standing::Removable,
            "leaving" => Standing::Leaving,
            "orphan" => Standing::Orphaned,
            "suspended" => Standing::Suspended,
            "unread" => Standing::InDoubt("unread".into()),
            "unchosen" => Standing::OutOfScope,
            "taken" => Standing::NotOurs,
            other => panic!("{other}"),
        };
        Removed { key, needs, origin, standing }
    };
    let removed: Vec<_> = members(removed).map(as_removed).collect();
    let shown = |(index, fate): (usize, Fate)| match fate {
        Fate::Stay(hold) => format!("{} {hold:?}", removed[index].key).replace('"', ""),
        fate => format!("{} {fate:?}", removed[index].key),
    };
    let all = fates(&Vec::from_iter(members(declared).map(as_declared)), &removed);
    Vec::from_iter(all.into_iter().map(shown)).join(", ")
}

#[test]
fn each_removed_member_has_one_fate() {
    for (declared, removed, expected) in [
        // Dependents go first, wherever they are listed, and otherwise the last one.
        ("", "a b c", "c Uninstall, b Uninstall, a Uninstall"),
        ("", "app>db db last", "last Uninstall, app Uninstall, db Uninstall"),
        ("", "a>b b>a", "a Uninstall, b Uninstall"),
        // A failure stops the rest.
        ("x:pending", "a b:orphan", "b Awaits(x), a Awaits(x)"),
        ("", "a b:leaving c", "c Uninstall, b Uninstall, a Behind(b)"),
        // What stays keeps what it depends on.
        ("x>b", "a b>a", "b NeededBy(x), a NeededBy(b)"),
        ("", "a b>a:unread", "b InDoubt(unread), a NeededBy(b)"),
        ("", "a b>a:suspended", "b Suspended, a NeededBy(b)"),
        ("", "a b>a:unchosen", "b Untouched, a NeededBy(b)"),
        ("", "a>b b>a:unread", "a NeededBy(b), b InDoubt(unread)"),
        ("", "a b>a:orphan", "b Untouched, a NeededBy(b)"),
        ("x>a", "a:orphan", "a Orphan"),
        // What is someone else's leaves the set at once, and holds nothing.
        ("x:pending", "a:taken", "a Forget"),
        ("", "a b>a:taken", "b Forget, a Uninstall"),
        // A release stays until its replacement is applied.
        ("db x>db", "db", "db Uninstall"),
        ("db:skipped", "db", "db NotReplaced(db)"),
        ("new@db.yaml:skipped", "old@db.yaml other@other.yaml", "other Uninstall, old NotReplaced(new)"),
        ("x:skipped", "a", "a Uninstall"),
    ] {
        assert_eq!(summary(declared, removed), expected, "{declared} | {removed}");
    }
}

/// The turns in order, with the blocker of each member that has one. Members in the state `fails` do.
fn turns(
    text: &str,
    waves: &[Wave],
    schedule: impl Fn(&[(String, &[String])], Vec<Wave>) -> Schedule,
) -> String {
    let members: Vec<_> = members(text).collect();
    let mut schedule =
        schedule(&Vec::from_iter(members.iter().map(|it| (it.key.clone(), &it.needs[..]))), waves.into());
    let mut shown = Vec::new();
    while let Some(index) = schedule.take_turn() {
        let blocker = schedule.blocker(index).map(|blocker| match blocker {
            Blocker::Member(other) => format!("!{}", members[other].key),
            Blocker::Wave(wave) => format!("!{wave}"),
        });
        schedule.finish(index, blocker.is_none() && members[index].state != "fails");
        shown.push(format!("{}{}", members[index].key, blocker.unwrap_or_default()));
    }
    shown.join(" ")
}

#[test]
fn a_failure_blocks_only_what_has_to_wait_for_it() {
    for (members, on_apply, on_uninstall) in [
        ("a b c>a>b d>c", "a b c d", "d c a b"),
        ("a:fails b c>a>b d>c", "a b c!a d!c", "d c a b"),
        ("a b c>a:fails d>outside", "a b c d", "b c a!c d"),
    ] {
        assert_eq!(turns(members, &[], Schedule::for_apply), on_apply);
        assert_eq!(turns(members, &[], Schedule::for_uninstall), on_uninstall);
    }
}

/// The members 0 to 2, an empty wave, and the member 3.
fn three_waves(limits: Limits) -> [Wave; 3] {
    [(0..3, vec![]), (3..3, vec![0]), (3..4, vec![1])].map(|(members, needs)| Wave {
        members: members.collect(),
        needs,
        limits,
    })
}

#[test]
fn a_wave_halts_once_more_members_have_failed_than_it_allows() {
    for (members, max_failed, on_apply, on_uninstall) in [
        ("a b c d", 0, "a b c d", "d a b c"),
        ("a b:fails c d", 0, "a b c!0 d!0", "d a b c!0"),
        ("a b:fails c d", 1, "a b c d", "d a b c!0"),
        ("a:fails b:fails c:fails d", 3, "a b c d!0", "d a b!0 c!0"),
        ("a b c d:fails", 1, "a b c d", "d a!2 b!2 c!2"),
    ] {
        let waves = &three_waves(Limits { max_parallel: 2, max_failed });
        assert_eq!(turns(members, waves, Schedule::for_apply), on_apply);
        assert_eq!(turns(members, waves, Schedule::for_uninstall), on_uninstall);
    }
}

#[test]
fn no_more_members_of_a_wave_act_at_once_than_it_allows() {
    let members = ["a", "b", "c", "d"].map(|key| (key.to_owned(), &[][..]));
    let mut schedule =
        Schedule::for_apply(&members, three_waves(Limits { max_parallel: 2, max_failed: 0 }).into());
    let mut after = |finished: &[usize]| {
        finished.iter().for_each(|member| schedule.finish(*member, true));
        Vec::from_iter(std::iter::from_fn(|| schedule.take_turn()))
    };
    assert_eq!([after(&[]), after(&[1]), after(&[0]), after(&[2])], [vec![0, 1], vec![2], vec![], vec![3]]);
}

fn ordered(text: &str) -> Result<String, String> {
    let sorted = by_needs(members(text).collect(), |it| it.key.clone(), |it| &it.needs);
    let keys = |all: Vec<Written>| Vec::from_iter(all.into_iter().map(|it| it.key)).join(" ");
    sorted.map(keys).map_err(|cycle| cycle.join(" "))
}

#[test]
fn members_keep_their_order_but_for_their_needs_and_a_cycle_is_named() {
    assert_eq!(ordered("a>c b c>outside").unwrap(), "c a b");
    assert_eq!(ordered("a>b b>c c>b").unwrap_err(), "b c b");
    assert_eq!(ordered("a>a").unwrap_err(), "a a");
}

#[test]
fn a_long_chain_in_reverse_is_ordered_and_removed() {
    let chain = String::from_iter((0..100_000).map(|index| format!("{index}>{} ", index + 1)));
    assert!(ordered(&chain).unwrap().starts_with("99999 99998 "));
    assert!(summary("", &chain).starts_with("0 Uninstall, 1 Uninstall, "));
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn no_member_is_uninstalled_before_or_without_one_that_depends_on_it(
        members in vec((vec(any::<prop::sample::Index>(), 0..3), any::<bool>()), 1..12),
    ) {
        // Each needs later ones only, so there is no cycle.
        let member = |(index, (needs, is_suspended)): (usize, &(Vec<prop::sample::Index>, bool))| Removed {
            key: index.to_string(),
            needs: needs.iter().map(|need| (index + 1 + need.index(members.len())).to_string()).collect(),
            origin: Origin::default(),
            standing: if *is_suspended { Standing::Suspended } else { Standing::Removable },
        };
        let removed: Vec<_> = members.iter().enumerate().map(member).collect();
        let mut installed = vec![true; removed.len()];
        for (index, fate) in fates(&[], &removed) {
            let depends = |other: usize| installed[other] && removed[other].needs.contains(&removed[index].key);
            let is_free = removed[index].standing == Standing::Removable && !(0..removed.len()).any(depends);
            prop_assert_eq!(fate == Fate::Uninstall, is_free);
            installed[index] = !is_free;
        }
    }
}
