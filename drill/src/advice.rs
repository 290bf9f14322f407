//! Settings by four rules of thumb.

use crate::{report::percent, stand_in::StandIn};
use backstop_job::Window;
use humantime::format_duration;
use std::time::Duration;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// What only the operator knows of the real provider.
#[derive(Debug, Clone)]
pub struct Assumptions {
    /// The share of its calls that may fail before it is better left alone.
    pub acceptable_errors: f64,
    /// How long its outages usually last.
    pub usual_outage: Duration,
    /// The calls that it takes in a second.
    pub capacity: Option<u32>,
}

impl Default for Assumptions {
    fn default() -> Self {
        Self { acceptable_errors: 0.5, usual_outage: Duration::from_secs(15), capacity: None }
    }
}

/// A section of a settings file. `gap` is the mean time between calls, if any were made.
pub(crate) fn suggest(stand_in: &StandIn, assumed: &Assumptions, gap: Option<Duration>) -> String {
    let (breaker, time) = (&stand_in.provider.breaker, |time| format!("\"{}\"", format_duration(time)));
    let name = &stand_in.provider_name;
    let key = if name.contains('.') { format!("\"{name}\"") } else { name.clone() };
    let mut toml = format!("[providers.{key}]\n");
    let mut add =
        |rule: String, now: String, line: String| toml += &format!("# {rule}\n{line}  # now {now}\n");

    let threshold = ((800.0 * assumed.acceptable_errors).round() / 1000.0).max(0.01);
    add(
        format!(
            "The acceptable error rate ({}, --acceptable-errors) × 0.8",
            percent(assumed.acceptable_errors)
        ),
        breaker.failure_share.to_string(),
        format!("breaker.failure_share = {threshold:?}"),
    );
    if let Some(gap) = gap {
        let window = Duration::from_secs((100.0 * gap.as_secs_f64()).ceil() as u64).min(DAY);
        let now = match breaker.window {
            Window::Calls(calls) => format!("{calls} calls"),
            Window::Time(window) => time(window),
        };
        let rule = format!("The mean gap between calls ({gap:.0?}, at this --rate) × 100");
        add(rule, now, format!("breaker.window = {}", time(window.max(Duration::from_secs(1)))));
    }
    add(
        format!("The usual time to recover ({}, --usual-outage) × 2", format_duration(assumed.usual_outage)),
        time(breaker.cool_down),
        format!("breaker.cool_down = {}", time(assumed.usual_outage.saturating_mul(2).min(DAY))),
    );
    let now = stand_in.provider.rate.map_or("none".into(), |rate| format!("\"{}\"", String::from(rate)));
    match assumed.capacity.map(u64::from) {
        Some(calls) => {
            let rate =
                if calls % 10 == 0 { format!("{}/s", calls / 10 * 7) } else { format!("{}/10s", calls * 7) };
            add(
                format!("The provider's capacity ({calls}/s, --capacity) × 0.7"),
                now,
                format!("rate = \"{rate}\""),
            )
        }
        // A limit from a made-up capacity would do harm.
        None => add("The provider's capacity × 0.7".into(), now, "# rate: give --capacity".into()),
    }
    toml
}

#[test]
fn the_suggestions_are_valid_settings_that_follow_the_rules_of_thumb() {
    use backstop_job::Settings;
    let file = "providers.'a.b'.kind = 'openai'\nqueues.moderation.provider = 'a.b'";
    let stand_in = StandIn::of(&Settings::parse(file).unwrap(), "moderation").unwrap();
    let suggested = |acceptable_errors, seconds, capacity, gap_micros| {
        let assumed = Assumptions { acceptable_errors, usual_outage: Duration::from_secs(seconds), capacity };
        let toml = suggest(&stand_in, &assumed, Some(Duration::from_micros(gap_micros)));
        let provider = Settings::parse(&toml).unwrap().provider("a.b", Default::default()).unwrap();
        let Window::Time(window) = provider.breaker.window else { panic!("{toml}") };
        let gap = provider.rate.map(|rate| rate.gap().as_millis());
        (provider.breaker.failure_share, window.as_secs(), provider.breaker.cool_down.as_secs(), gap)
    };
    assert_eq!(suggested(0.25, 45, Some(100), 250_000), (0.2, 25, 90, Some(14)));
    assert_eq!(suggested(0.001, 1, Some(1), 10), (0.01, 1, 2, Some(1428)));
    assert_eq!(suggested(1.0, u64::MAX, None, 1 << 40), (0.8, 86_400, 86_400, None));
}
