//! `windows`: the times at which a change may start.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{SignedDuration, Timestamp};
use jiff_for_cron::{ZonedDateTime, tz::TimeZone};

use crate::{
    duration,
    resource::{choices, fields},
    text,
};

/// How many ends and starts of windows are followed in search of the next opening.
const MOST_HOPS: usize = 500;

fields! {
    /// Either `schedule` and `duration`, or `from` and `until`.
    pub struct Window {
        required {
            /// Allow or Deny. Where they overlap, Deny wins.
            pub kind: WindowKind,
        }
        /// When it opens, as the five fields of cron, such as "0 9 * * 1-4".
        pub schedule: String,
        /// For how long it then stays open, such as 6h.
        pub duration: String,
        /// Of the schedule, such as Europe/Berlin. Default UTC.
        pub time_zone: String,
        /// When it opens once, such as 2027-12-20T00:00:00Z. Absent means that it has opened.
        pub from: String,
        /// When that ends. Absent means never.
        pub until: String,
        /// Shown while a change waits for it.
        pub reason: String,
    }
}

choices! { pub enum WindowKind { #[default] Allow, Deny } }

/// A field of a window, and what is wrong with it.
pub type Problem = (&'static str, String);

enum Times {
    Repeating { cron: Box<Cron>, zone: TimeZone, length: SignedDuration },
    Once { from: Timestamp, until: Timestamp },
}

/// Cron has whole seconds.
fn in_zone(time: Timestamp, zone: &TimeZone) -> Option<ZonedDateTime> {
    Some(jiff_for_cron::Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(zone.clone()))
}

fn instant(time: ZonedDateTime) -> Option<Timestamp> {
    Timestamp::from_second(time.timestamp().as_second()).ok()
}

impl Times {
    /// When it closes, if it is open at this time.
    fn end_after(&self, time: Timestamp) -> Option<Timestamp> {
        let end = match self {
            Self::Once { from, until } => (*from <= time).then_some(*until)?,
            Self::Repeating { cron, zone, length } => {
                let start = cron.find_previous_occurrence(&in_zone(time, zone)?, true).ok()?;
                instant(start)?.checked_add(*length).ok()?
            }
        };
        (time < end).then_some(end)
    }

    fn start_after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Once { from, .. } => (time < *from).then_some(*from),
            Self::Repeating { cron, zone, .. } => {
                instant(cron.find_next_occurrence(&in_zone(time, zone)?, false).ok()?)
            }
        }
    }
}

impl Window {
    fn once(&self) -> Result<Times, Problem> {
        for (field, text) in [("duration", &self.duration), ("timeZone", &self.time_zone)] {
            if !text.is_empty() {
                return Err((field, "needs `schedule`".into()));
            }
        }
        if self.from.is_empty() && self.until.is_empty() {
            return Err(("schedule", "is required, or else `from` and `until`".into()));
        }
        let time = |field, text: &str, unset| match text {
            "" => Ok(unset),
            _ => text.parse().map_err(|_| {
                (field, format!("`{text}` is not a time with an offset, such as 2027-12-20T00:00:00Z"))
            }),
        };
        let from = time("from", &self.from, Timestamp::MIN)?;
        let until = time("until", &self.until, Timestamp::MAX)?;
        if until <= from {
            return Err(("until", "must be later than `from`".into()));
        }
        Ok(Times::Once { from, until })
    }

    fn repeating(&self) -> Result<Times, Problem> {
        if !self.from.is_empty() || !self.until.is_empty() {
            return Err(("schedule", "cannot stand beside `from` and `until`".into()));
        }
        // As in cron itself, a time that is written out comes once a day, whatever daylight saving does to it.
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            .build();
        let cron = parser.parse(&self.schedule).map_err(|error| {
            let example = "five fields, such as \"0 9 * * 1-4\"";
            ("schedule", format!("`{}` is not a schedule of {example}: {error}", self.schedule))
        })?;
        let length = duration::parse(&self.duration).and_then(|length| length.try_into().ok());
        let length = length
            .ok_or(("duration", "must be between 1ms and a year, in h, m or s, such as 6h or 48h".into()))?;
        let zone = match self.time_zone.as_str() {
            "" => Some(TimeZone::UTC),
            name => TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()),
        };
        let zone = zone.ok_or_else(|| {
            ("timeZone", format!("`{}` is not a time zone, such as Europe/Berlin", self.time_zone))
        })?;
        Ok(Times::Repeating { cron: cron.into(), zone, length })
    }

    fn times(&self) -> Result<Times, Problem> {
        if self.schedule.is_empty() { self.once() } else { self.repeating() }
    }

    pub fn check(&self) -> Result<(), Problem> {
        match self.times()? {
            times @ Times::Repeating { .. } if times.start_after(Timestamp::UNIX_EPOCH).is_none() => {
                Err(("schedule", format!("`{}` names a day that never comes", self.schedule)))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opening {
    At(Timestamp),
    /// The windows overlap so closely that the search has ended here.
    NotBefore(Timestamp),
    Never,
}

/// Why no change may start now.
#[derive(Clone, Debug, PartialEq)]
pub struct Closed {
    /// The index of the Deny window that is open, and its reason. Otherwise no Allow window is.
    denied_by: Option<(usize, String)>,
    pub opening: Opening,
}

impl Closed {
    /// When to look again.
    pub fn until(&self) -> Option<Timestamp> {
        match self.opening {
            Opening::At(time) | Opening::NotBefore(time) => Some(time),
            Opening::Never => None,
        }
    }
}

impl std::fmt::Display for Closed {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.opening {
            Opening::At(time) => write!(f, "no change starts until {}", text::time(time))?,
            Opening::NotBefore(time) => {
                write!(f, "no change starts until after {}, if ever", text::time(time))?
            }
            Opening::Never => write!(f, "no change starts until `windows` is edited")?,
        }
        match &self.denied_by {
            Some((index, reason)) if reason.is_empty() => write!(f, ", as windows[{index}] denies it"),
            Some((index, reason)) => write!(f, ", as windows[{index}] denies it: {reason}"),
            None => write!(f, ", as no Allow window is open"),
        }
    }
}

/// `None` if a change may start now. A window that [`Window::check`] refuses counts for nothing.
pub fn closed(windows: &[Window], now: Timestamp) -> Option<Closed> {
    let of_kind = |kind| {
        let all = windows.iter().enumerate().filter(|(_, window)| window.kind == kind);
        Vec::from_iter(all.filter_map(|(index, window)| Some((index, window.times().ok()?))))
    };
    let (allows, denies) = (of_kind(WindowKind::Allow), of_kind(WindowKind::Deny));
    // The first time after a closed one that may be open.
    let next_chance = |time| {
        let denied_until = denies.iter().filter_map(|(_, deny)| deny.end_after(time)).max();
        let is_allowed = allows.is_empty() || allows.iter().any(|(_, allow)| allow.end_after(time).is_some());
        let next_allow = || allows.iter().filter_map(|(_, allow)| allow.start_after(time)).min();
        denied_until.max((!is_allowed).then(|| next_allow().unwrap_or(Timestamp::MAX)))
    };
    let mut time = next_chance(now)?;
    let mut hops = 0;
    let opening = loop {
        if time == Timestamp::MAX {
            break Opening::Never;
        }
        match next_chance(time) {
            None => break Opening::At(time),
            Some(_) if hops == MOST_HOPS => break Opening::NotBefore(time),
            Some(later) => time = later,
        }
        hops += 1;
    };
    let denied_by = denies.iter().find(|(_, deny)| deny.end_after(now).is_some());
    let with_reason = |index: usize| (index, text::abridged(&text::one_line(&windows[index].reason), 200));
    Some(Closed { denied_by: denied_by.map(|(index, _)| with_reason(*index)), opening })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use serde_json::{Value, json};

    use super::*;

    fn opening(windows: Value, now: &str) -> String {
        let windows: Vec<Window> = serde_json::from_value(windows).unwrap();
        windows.iter().for_each(|window| window.check().unwrap());
        match closed(&windows, now.parse().unwrap()).map(|closed| closed.opening) {
            None => "open".into(),
            Some(Opening::At(time)) => time.to_string(),
            Some(other) => format!("{other:?}"),
        }
    }

    fn berlin(kind: &str, schedule: &str, duration: &str) -> Value {
        json!({"kind": kind, "schedule": schedule, "duration": duration, "timeZone": "Europe/Berlin"})
    }

    #[test]
    fn deny_wins_and_the_next_opening_is_found() {
        let office = berlin("Allow", "0 9 * * 1-4", "6h");
        let freeze = json!({"kind": "Deny", "from": "2027-12-20T00:00:00Z", "until": "2028-01-03T10:00:00Z"});
        let (both, frozen) = (json!([office, freeze]), json!([freeze]));
        for (windows, now, expected) in [
            (&json!([]), "2027-12-14T07:59:59Z", "open"),
            (&both, "2027-12-14T07:59:59.9Z", "2027-12-14T08:00:00Z"),
            (&both, "2027-12-14T08:00:00Z", "open"),
            (&both, "2027-12-14T13:59:59Z", "open"),
            (&both, "2027-12-14T14:00:00Z", "2027-12-15T08:00:00Z"),
            (&both, "2027-12-16T14:00:00Z", "2028-01-03T10:00:00Z"),
            (&both, "2027-12-21T09:00:00Z", "2028-01-03T10:00:00Z"),
            (&frozen, "2027-12-19T23:59:59Z", "open"),
            (&frozen, "2028-01-03T10:00:00Z", "open"),
            (
                &json!([{"kind": "Allow", "until": "2027-01-01T00:00:00+01:00"}]),
                "2026-12-31T23:00:00Z",
                "Never",
            ),
            (&json!([{"kind": "Deny", "from": "2027-01-01T00:00:00Z"}]), "2027-06-01T00:00:00Z", "Never"),
            (
                &json!([berlin("Deny", "* * * * *", "1m")]),
                "2027-06-01T00:00:00Z",
                "NotBefore(2027-06-01T08:21:00Z)",
            ),
        ] {
            assert_eq!(opening(windows.clone(), now), expected, "{windows} at {now}");
        }
    }

    /// Berlin skips 02:00 to 03:00 on 28 March 2027, and has that hour twice on 31 October.
    #[test]
    fn daylight_saving_neither_drops_nor_repeats_a_window() {
        for (window, now, expected) in [
            (berlin("Allow", "0 9 * * *", "1h"), "2027-03-27T10:00:00Z", "2027-03-28T07:00:00Z"),
            (berlin("Allow", "0 9 * * *", "1h"), "2027-10-30T10:00:00Z", "2027-10-31T08:00:00Z"),
            (berlin("Allow", "30 2 * * *", "1h"), "2027-03-28T00:00:00Z", "2027-03-28T01:00:00Z"),
            (berlin("Allow", "30 2 * * *", "1h"), "2027-03-28T01:59:00Z", "open"),
            (berlin("Allow", "30 2,14 * * *", "1h"), "2027-03-28T01:00:00Z", "open"),
            (berlin("Allow", "30 2 * * *", "15m"), "2027-10-31T00:40:00Z", "open"),
            (berlin("Allow", "30 2 * * *", "15m"), "2027-10-31T01:40:00Z", "2027-11-01T01:30:00Z"),
            (berlin("Deny", "0 * * * *", "30m"), "2027-10-31T01:10:00Z", "2027-10-31T01:30:00Z"),
            (berlin("Deny", "0 22 * * *", "8h"), "2027-10-31T01:10:00Z", "2027-10-31T04:00:00Z"),
        ] {
            assert_eq!(opening(json!([window]), now), expected, "{window} at {now}");
        }
    }

    #[test]
    fn each_problem_names_its_field() {
        for (mut window, expected) in [
            (json!({}), "schedule"),
            (json!({"schedule": "0 25 * * *", "duration": "1h"}), "schedule"),
            (json!({"schedule": "0 0 9 * * *", "duration": "1h"}), "schedule"),
            (json!({"schedule": "0 0 30 2 *", "duration": "1h"}), "schedule"),
            (json!({"schedule": "@daily", "duration": "1h", "until": "2027-01-01T00:00:00Z"}), "schedule"),
            (json!({"schedule": "@daily"}), "duration"),
            (json!({"schedule": "@daily", "duration": "1h", "timeZone": "Europe/Atlantis"}), "timeZone"),
            (json!({"schedule": "@daily", "duration": "1h", "timeZone": "Etc/Unknown"}), "timeZone"),
            (json!({"from": "2027-01-01T00:00:00Z", "timeZone": "UTC"}), "timeZone"),
            (json!({"from": "2027-01-01T00:00:00"}), "from"),
            (json!({"from": "2027-01-02T00:00:00Z", "until": "2027-01-01T00:00:00Z"}), "until"),
        ] {
            window["kind"] = "Deny".into();
            let found = serde_json::from_value::<Window>(window.clone()).unwrap().check();
            assert_eq!(found.map_err(|(field, _)| field), Err(expected), "{window}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        /// Each window opens at the same hour of every day.
        #[test]
        fn the_opening_is_the_first_hour_that_is_open(
            all in vec((any::<bool>(), 0..24i64, 1..20i64), 1..4),
            now in 480_000..490_000i64,
        ) {
            let window = |&(allows, hour, length): &(bool, i64, i64)| Window {
                kind: if allows { WindowKind::Allow } else { WindowKind::Deny },
                schedule: format!("0 {hour} * * *"),
                duration: format!("{length}h"),
                ..Window::default()
            };
            let is_open = |at: &i64| {
                let covers = |kind| all.iter().any(|&(allows, hour, length)| allows == kind && (at - hour) % 24 < length);
                !covers(false) && (covers(true) || all.iter().all(|it| !it.0))
            };
            let time = |hour: i64| Timestamp::from_second(hour * 3600).unwrap();
            let found = match closed(&Vec::from_iter(all.iter().map(window)), time(now)).map(|it| it.opening) {
                None => Some(time(now)),
                Some(Opening::At(opening)) => Some(opening),
                Some(_) => None,
            };
            prop_assert_eq!(found, (now..now + 24).find(is_open).map(time));
        }

        #[test]
        fn any_schedule_is_refused_or_can_be_followed(schedule in "([0-9*,/#LW?-]{1,4} ){4}[0-7*,/#L-]{1,3}") {
            let window = Window { schedule, duration: "1m".into(), ..Window::default() };
            if window.check().is_ok() {
                let found = closed(&[window], Timestamp::from_second(1_800_000_000).unwrap());
                prop_assert!(found.is_none_or(|closed| matches!(closed.opening, Opening::At(_))));
            }
        }
    }
}
