//! The report as one page, with no script and nothing to fetch. `maud` escapes every value.

mod chart;

use crate::{
    COLUMNS, Fate, Figures, Guard, Report,
    figures::share,
    report::{percent, time},
};
use humantime::format_duration;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::collections::BTreeSet;

impl Report {
    /// A self-contained HTML page.
    pub fn to_html(&self) -> String {
        let failed = self.scenarios.iter().filter(|figures| !figures.breaches.is_empty()).count();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "Backstop drill: " (self.queue) }
                    style { (PreEscaped(include_str!("page/page.css"))) }
                }
                body {
                    header {
                        div {
                            h1 { "Outage drill: " (self.queue) }
                            p.muted {
                                (self.at) " · " (self.options.rate) " jobs a second · " (self.rows) " rows · "
                                @if self.on_servers { "on RabbitMQ and Redis" } @else { "in memory" }
                                " · simulated provider"
                            }
                        }
                        @if self.passed { p.verdict.good { "Within bounds" } }
                        @else { p.verdict.bad { (failed) " of " (self.scenarios.len()) " past a bound" } }
                    }
                    (self.summary())
                    div.cards {
                        @for figures in &self.scenarios { (card(figures)) }
                        section {
                            h2 { "Suggested settings" }
                            p.muted { "By rules of thumb. Merge them into the provider's section." }
                            pre { (self.suggested_settings) }
                        }
                    }
                    (self.method())
                }
            }
        };
        page.into_string()
    }

    fn summary(&self) -> Markup {
        let fates = BTreeSet::from_iter(self.scenarios.iter().flat_map(|figures| figures.served_by.keys()));
        html! {
            section {
                div.scroll { table {
                    tr { @for column in COLUMNS { th { (column) } } th.mix { "Who served them" } }
                    @for figures in &self.scenarios {
                        @let [name, cells @ .., result] = figures.cells();
                        tr {
                            td { a href={ "#" (name) } { (name) } }
                            @for cell in cells { td { (cell) } }
                            td { b.(if figures.breaches.is_empty() { "good" } else { "bad" }) { (result) } }
                            td.mix { div.bar {
                                @for (fate, jobs) in &figures.served_by {
                                    i.(fate.look().0) style={ "flex:" (jobs) } title={ (fate.look().1) ": " (jobs) } {}
                                }
                            } }
                        }
                    }
                } }
                p.legend { @for fate in fates { (key(fate.look())) } }
                ul.muted { @for note in &self.notes { li { (note) } } }
            }
        }
    }

    fn method(&self) -> Markup {
        let (bounds, options) = (&self.bounds, &self.options);
        let most =
            |share: Option<f64>| share.map_or("No bound.".into(), |it| format!("Bound: {}.", percent(it)));
        html! {
            section {
                h2 { "How to read it" }
                p.muted {
                    "Each scenario ran on a deployment of its own, with one worker, after " (self.warm_rows)
                    " rows had warmed the model and the cache. Shares are of the jobs from the fault's start to the recovery."
                }
                dl {
                    dt { "Affected" }
                    dd { "Guessed, parked, sent to a person, failed, or answered after more than " (format_duration(options.late)) ". " (most(bounds.affected)) }
                    dt { "Waited" } dd { "Parked, for the primary or a person. " (most(Some(bounds.waited))) }
                    dt { "Review" } dd { "Sent to a person because no level answered. " (most(bounds.review)) }
                    dt { "Wrong" } dd { "Guessed otherwise than the primary decides. " (most(Some(bounds.wrong))) }
                    dt { "Failed" } dd { "Dead, or unanswered at the end. Bound: " (bounds.failed) "." }
                    dt { "Wasted calls" } dd { "Failed, timed out or refused. Providers may bill these too." }
                    dt { "Detect" }
                    dd { "From the fault's start until a guard acts. Bound, where every call fails: " (format_duration(bounds.detect)) "." }
                    dt { "Recover" }
                    dd { "From the fault's end until new jobs are unaffected. Bound: " (format_duration(bounds.recovery)) "." }
                    dt { "Re-check" }
                    dd { "From the fault's end until the primary has checked every guess. Bound, in recovery: " (format_duration(bounds.recheck)) "." }
                }
            }
        }
    }
}

fn card(figures: &Figures) -> Markup {
    let guards = BTreeSet::from_iter(figures.timeline.iter().filter_map(|beat| beat.guard.look()));
    html! {
        section id=(figures.scenario) {
            h2 { (figures.scenario.title()) }
            @for breach in &figures.breaches { p.breach { (breach) } }
            (chart::timeline(figures))
            p.legend {
                @for (fate, jobs) in &figures.served_by {
                    (key((fate.look().0, &format!("{} {}", fate.look().1, percent(share(*jobs, figures.jobs))))))
                }
                (key(("wasted", &format!("Wasted calls {} of {}", figures.calls.wasted, figures.calls.made))))
                @for guard in guards { (key(guard)) }
            }
            div.facts {
                p { b { (time(figures.detect_s, "–")) } "to detect" }
                p { b { (time(figures.recover_s, "never")) } "to recover" }
                p { b { (time(figures.recheck_s, "not seen")) } "to re-check" }
                p { b { (figures.wrongly_allowed) } "wrongly allowed" }
                p { b { (figures.wrongly_blocked) } "wrongly blocked" }
            }
        }
    }
}

fn key((class, name): (&str, &str)) -> Markup {
    html! { span { i.(class) {} (name) } }
}

impl Fate {
    /// Its class and its name.
    fn look(self) -> (&'static str, &'static str) {
        match self {
            Self::Primary => ("primary", "Primary"),
            Self::Rule => ("rule", "Rule"),
            Self::Cache => ("cache", "Cache"),
            Self::Late => ("late", "Primary, late"),
            Self::Simplified => ("simplified", "Simplified"),
            Self::LocalModel => ("model", "Local model"),
            Self::Default => ("default", "Default answer"),
            Self::Review => ("review", "Review"),
            Self::Failed => ("failed", "Failed"),
            Self::Unanswered => ("unanswered", "Unanswered"),
        }
    }
}

impl Guard {
    fn look(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::None => None,
            Self::Slowed => Some(("slowed", "Calls slowed")),
            Self::Degraded => Some(("degraded", "Degrade rule")),
            Self::BreakerOpen => Some(("open", "Breaker open")),
        }
    }
}
