use crate::input::Source;
use backstop_drill::{Assumptions, Bounds, Options, Scenario};
use humantime::Duration;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// The column of verdicts: 1 to block, 0 to allow, or a score between [default: made up from the words]
    #[arg(long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// Any of load, latency, errors, loading, storm, outage and recovery [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = crate::commands::word::<Scenario>)]
    scenario: Vec<Scenario>,
    /// Run in throwaway namespaces on the configured RabbitMQ and Redis, and not in memory
    #[arg(long)]
    pub servers: bool,
    /// Where the page goes
    #[arg(long, value_name = "FILE", default_value = "drill.html")]
    pub html: PathBuf,
    /// Also write the report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Print the report as one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    traffic: Traffic,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    pub source: Source,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The traffic and the provider")]
struct Traffic {
    /// Jobs a second
    #[arg(long, value_name = "N", default_value_t = Options::default().rate)]
    rate: f64,
    /// How long the longest faults last
    #[arg(long, value_name = "TIME", default_value_t = Options::default().length.into())]
    length: Duration,
    /// The healthy stretch before a fault, and the one that shows a recovery
    #[arg(long, value_name = "TIME", default_value_t = Options::default().calm.into())]
    calm: Duration,
    /// How long the healthy provider takes
    #[arg(long, value_name = "TIME", default_value_t = Options::default().latency.into())]
    latency: Duration,
    /// An answer that takes longer is late, and its job is affected
    #[arg(long, value_name = "TIME", default_value_t = Options::default().late.into())]
    late: Duration,
    /// The steps of the errors scenario [default: 10%,20%,30%,40%,50%]
    #[arg(long, value_name = "SHARES", value_delimiter = ',', value_parser = share)]
    errors: Vec<f64>,
    /// The calls a second that your provider takes [default: its rate setting, or twice the calm's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    capacity: Option<u32>,
    /// For the suggestions: the share of calls that may fail before the provider is better left alone
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = percent(Assumptions::default().acceptable_errors))]
    acceptable_errors: f64,
    /// For the suggestions: how long your provider usually takes to recover
    #[arg(long, value_name = "TIME", default_value_t = Assumptions::default().usual_outage.into())]
    usual_outage: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Bounds on each scenario, past which the exit status is 1")]
struct Limits {
    /// Jobs that die or stay unanswered
    #[arg(long, value_name = "N", default_value_t = Bounds::default().failed)]
    max_failed: u64,
    /// Jobs that are late, guessed, sent to a person or failed
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_affected: Option<f64>,
    /// Jobs that wait for the primary or a person
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = percent(Bounds::default().waited))]
    max_waited: f64,
    /// Jobs that reach a person
    #[arg(long, value_name = "SHARE", value_parser = share)]
    max_review: Option<f64>,
    /// Jobs that are guessed otherwise than the primary decides
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = percent(Bounds::default().wrong))]
    max_wrong: f64,
    /// The time until a guard acts, where every call fails
    #[arg(long, value_name = "TIME", default_value_t = Bounds::default().detect.into())]
    max_detect: Duration,
    /// The time from a fault's end until new jobs are unaffected
    #[arg(long, value_name = "TIME", default_value_t = Bounds::default().recovery.into())]
    max_recover: Duration,
    /// The time from a fault's end until every guess is re-checked, in the recovery scenario
    #[arg(long, value_name = "TIME", default_value_t = Bounds::default().recheck.into())]
    max_recheck: Duration,
}

/// A bare 0.5 could be a half, or half a percent.
fn share(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let number = number.filter(|number| (0.0..=100.0).contains(number));
    number.map(|number| number / 100.0).ok_or("give a share from 0% to 100%, with its % sign")
}

/// clap keeps a default for the life of the program.
fn percent(share: f64) -> &'static str {
    format!("{:.0}%", 100.0 * share).leak()
}

impl Arguments {
    pub fn scenarios(&self) -> Vec<Scenario> {
        if self.scenario.is_empty() { Scenario::ALL.into() } else { self.scenario.clone() }
    }

    pub fn options(&self) -> Options {
        let Traffic {
            rate,
            length,
            calm,
            latency,
            late,
            ref errors,
            capacity,
            acceptable_errors,
            usual_outage,
        } = self.traffic;
        let errors = if errors.is_empty() { Options::default().errors } else { errors.clone() };
        let assumed = Assumptions { acceptable_errors, usual_outage: *usual_outage, capacity };
        Options { rate, length: *length, calm: *calm, latency: *latency, late: *late, errors, assumed }
    }

    pub fn bounds(&self) -> Bounds {
        let limits = &self.limits;
        Bounds {
            failed: limits.max_failed,
            affected: limits.max_affected,
            waited: limits.max_waited,
            review: limits.max_review,
            wrong: limits.max_wrong,
            detect: *limits.max_detect,
            recovery: *limits.max_recover,
            recheck: *limits.max_recheck,
        }
    }
}
