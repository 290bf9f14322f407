//! A scenario's timeline in SVG: the fault's steps, who served the jobs, the calls, and the guards.

use crate::{Beat, Figures, figures::share};
use maud::{Markup, html};

const LEFT: f64 = 52.0;
const WIDTH: f64 = 480.0;
// The top and the height of each band.
const STEPS: (f64, f64) = (0.0, 16.0);
const JOBS: (f64, f64) = (19.0, 92.0);
const CALLS: (f64, f64) = (122.0, 40.0);
const GUARD: (f64, f64) = (168.0, 8.0);
const AXIS: f64 = 191.0;
/// About the width of a label's letter.
const LETTER: f64 = 5.6;

pub(super) fn timeline(figures: &Figures) -> Markup {
    let beats = &figures.timeline;
    let end = beats.last().map_or(1.0, |beat| beat.until_s);
    let (x, width) = (|seconds: f64| LEFT + WIDTH * seconds / end, WIDTH / beats.len() as f64);
    let most_calls = beats.iter().map(|beat| beat.calls.made).max().unwrap_or_default();
    let most_per_s = most_calls as f64 * beats.len() as f64 / end;
    let gaps = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800];
    let tick = gaps.into_iter().find(|gap| end / *gap as f64 <= 8.0).unwrap_or(3600);
    html! {
        svg viewBox="0 0 544 196" role="img" aria-label={ (figures.scenario.title()) ": jobs and calls over time" } {
            @for step in &figures.steps {
                @let (from, until) = (x(step.from_s), x(step.until_s));
                g {
                    title { (step.name) ": " (step.calls.wasted) " of " (step.calls.made) " calls wasted" }
                    (rect("step", (from, until - from - 1.0), STEPS))
                    @if LETTER * step.name.len() as f64 <= until - from {
                        (label(((from + until) / 2.0, 11.5), "middle", &step.name))
                    }
                }
            }
            @for band in [JOBS, CALLS, GUARD] { (rect("ground", (LEFT, WIDTH), band)) }
            @for (index, beat) in beats.iter().enumerate() {
                (column(beat, (LEFT + width * index as f64, width), most_calls))
            }
            @for (y, name) in [(11.5, "Fault"), (JOBS.0 + 8.0, "100%"), (JOBS.0 + 52.0, "Jobs"), (CALLS.0 + 26.0, "Calls"), (GUARD.0 + 8.0, "Guard")] {
                (label((LEFT - 6.0, y), "end", name))
            }
            (label((LEFT - 6.0, CALLS.0 + 8.0), "end", &format!("{most_per_s:.0}/s")))
            @for second in (0..=end as usize).step_by(tick) {
                (label((x(second as f64), AXIS), "middle", &format!("{second} s")))
            }
        }
    }
}

fn column(beat: &Beat, across: (f64, f64), most_calls: u64) -> Markup {
    let jobs = beat.served_by.iter().map(|(fate, jobs)| (fate.look().0, *jobs));
    let calls = [("answered", beat.calls.made - beat.calls.wasted), ("wasted", beat.calls.wasted)];
    html! {
        g {
            title {
                (format!("At {:.1} s", beat.until_s))
                @for (fate, jobs) in &beat.served_by { "\n" (fate.look().1) ": " (jobs) }
                "\nCalls: " (beat.calls.made) ", wasted: " (beat.calls.wasted)
            }
            (stack(jobs, beat.served_by.values().sum(), across, JOBS))
            (stack(calls.into_iter(), most_calls, across, CALLS))
            @if let Some((class, _)) = beat.guard.look() { (rect(class, across, GUARD)) }
        }
    }
}

/// From the bottom of a band, which `full` would fill.
fn stack<'a>(
    parts: impl Iterator<Item = (&'a str, u64)>,
    full: u64,
    across: (f64, f64),
    (top, height): (f64, f64),
) -> Markup {
    let rects = parts.filter(|(_, count)| *count > 0).scan(top + height, |y, (class, count)| {
        *y -= height * share(count, full);
        Some(rect(class, across, (*y, height * share(count, full))))
    });
    html! { @for rect in rects { (rect) } }
}

fn rect(class: &str, (x, width): (f64, f64), (y, height): (f64, f64)) -> Markup {
    let [x, y, width, height] = [x, y, width.max(0.0), height].map(|length| format!("{length:.2}"));
    html! { rect.(class) x=(x) y=(y) width=(width) height=(height) {} }
}

fn label((x, y): (f64, f64), anchor: &str, text: &str) -> Markup {
    html! { text x=(format!("{x:.1}")) y=(y) text-anchor=(anchor) { (text) } }
}
