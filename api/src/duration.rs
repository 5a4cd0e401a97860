//! Durations as Go and helm write them: `90s`, `1h30m`, `1.5h`.

use std::time::Duration;

pub const PATTERN: &str = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$";

/// Helm is given durations to the millisecond.
const SHORTEST: Duration = Duration::from_millis(1);
/// Longer durations are mistakes, and would overflow deadlines.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// `None` unless the text is a duration between a millisecond and a year.
pub fn parse(text: &str) -> Option<Duration> {
    let parsed = text.parse::<kube_core::Duration>().ok().filter(|parsed| !parsed.is_negative())?;
    Some(Duration::from(parsed)).filter(|total| (SHORTEST..=LONGEST).contains(total))
}

/// The shortest text that `parse` reads back, to the millisecond.
pub fn format(duration: Duration) -> String {
    let ms = duration.as_millis();
    let parts = [(ms / 3_600_000, "h"), (ms / 60_000 % 60, "m"), (ms / 1000 % 60, "s"), (ms % 1000, "ms")];
    let text: String =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_positive_durations_with_units_parse() {
        assert_eq!(parse("1.5h30s"), Some(Duration::from_secs(5430)));
        for text in ["", "5", "0s", "m", "-1s", "1d", "1s2", "99999999999999999999h"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn formatted_durations_read_back(ms in 1..1_000_000_000u64) {
            let back = parse(&format(Duration::from_millis(ms))).unwrap();
            prop_assert_eq!((back.as_secs_f64() * 1000.0).round() as u64, ms);
        }
    }
}
