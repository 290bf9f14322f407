//! A scenario's figures, from its recording. Pure.

use crate::{Calls, Drill, Fate, Guard, Scenario, Warmth, play::Recording, trail::Trail};
use serde::Serialize;
use std::{collections::BTreeMap, ops::Range, time::Duration};

/// A timeline has this many beats, or fewer if they would be shorter than this.
const BEATS: (u32, Duration) = (100, Duration::from_millis(200));

/// What a scenario did. Shares are of `jobs`, and times are in seconds.
#[derive(Debug, Clone, Serialize)]
pub struct Figures {
    /// Which it was.
    pub scenario: Scenario,
    /// The jobs sent from the fault's start until it had ended and the queue had recovered.
    pub jobs: u64,
    /// Those by who first answered.
    pub served_by: BTreeMap<Fate, u64>,
    /// The share that was late, guessed, sent to a person, failed or unanswered.
    pub affected: f64,
    /// The share that was parked to wait for the primary or a person.
    pub waited: f64,
    /// The share that went to a person because no level answered.
    pub review: f64,
    /// The share whose guess differs from the primary's verdict.
    pub wrong: f64,
    /// Guesses that allowed what the primary blocks.
    pub wrongly_allowed: u64,
    /// Guesses that blocked what the primary allows.
    pub wrongly_blocked: u64,
    /// Jobs of the whole scenario that died, or were still unanswered at its end.
    pub failed: u64,
    /// The calls from the fault's start on.
    pub calls: Calls,
    /// From the fault's start until a guard acted; null if none did.
    pub detect_s: Option<f64>,
    /// That guard.
    pub detected_by: Option<Guard>,
    /// From the fault's end until new jobs were no longer affected; null if that was not seen.
    pub recover_s: Option<f64>,
    /// From the fault's end until the primary had checked every guess and review item; null if it had not.
    pub recheck_s: Option<f64>,
    /// The bounds that it passed, in words.
    pub breaches: Vec<String>,
    /// How many of `jobs` repeated a row, since the sample was short.
    pub repeats: u64,
    /// The calls a second that the provider took, in the `load` scenario.
    pub capacity: Option<u32>,
    /// Level 2 at the start.
    pub model: Warmth,
    /// The stretch before the fault.
    pub calm: StepFigures,
    /// Each step of the fault.
    pub steps: Vec<StepFigures>,
    /// The whole scenario, in even parts.
    pub timeline: Vec<Beat>,
}

/// One stretch of a scenario.
#[derive(Debug, Clone, Serialize)]
pub struct StepFigures {
    /// What the provider or the load was like.
    pub name: String,
    /// When it began.
    pub from_s: f64,
    /// When it ended.
    pub until_s: f64,
    /// The jobs sent in it.
    pub jobs: u64,
    /// The share of them that was affected.
    pub affected: f64,
    /// The calls that ended in it.
    pub calls: Calls,
    /// How long its enqueues took.
    pub enqueue: Latency,
}

/// Times in milliseconds.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Latency {
    /// The median.
    pub p50_ms: f64,
    /// The 99th percentile.
    pub p99_ms: f64,
}

/// One part of a timeline.
#[derive(Debug, Clone, Serialize)]
pub struct Beat {
    /// When it ended.
    pub until_s: f64,
    /// The jobs sent in it, by who first answered.
    pub served_by: BTreeMap<Fate, u64>,
    /// The calls that ended in it.
    pub calls: Calls,
    /// The most that the guards did in it.
    pub guard: Guard,
}

pub(crate) fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn count(trails: &[Trail], which: impl Fn(&Trail) -> bool) -> u64 {
    trails.iter().filter(|trail| which(trail)).count() as u64
}

fn by_fate(trails: &[Trail]) -> BTreeMap<Fate, u64> {
    let mut counts = BTreeMap::new();
    trails.iter().for_each(|trail| *counts.entry(trail.fate).or_default() += 1);
    counts
}

fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

impl Figures {
    pub(crate) fn of(scenario: Scenario, recording: &Recording, model: Warmth, drill: &Drill) -> Self {
        let Recording { steps, looks, trails, capacity } = recording;
        let fault = steps[0].1.start..steps[steps.len() - 1].1.end;
        let end = looks.last().map_or(fault.end, |look| look.at);
        let last_affected = trails.iter().rfind(|trail| trail.fate.is_affected()).map(|trail| trail.sent);
        let recovered = last_affected.unwrap_or_default().max(fault.end);
        let hit = recording.sent_in(&(fault.start..recovered + Duration::from_nanos(1)));
        let jobs = hit.len() as u64;
        let wrong =
            |blocks| count(hit, |job| job.guess_blocks == Some(blocks) && job.primary_blocks != blocks);
        let detected = looks.iter().find(|look| look.at > fault.start && look.guard != Guard::None);
        let mut unsure = trails.iter().filter(|trail| trail.needs_settling());
        let rechecked = unsure.try_fold(fault.end, |latest, trail| Some(latest.max(trail.settled?)));
        let mut figures = Self {
            scenario,
            jobs,
            served_by: by_fate(hit),
            affected: share(count(hit, |trail| trail.fate.is_affected()), jobs),
            waited: share(count(hit, |trail| trail.has_waited), jobs),
            review: share(count(hit, |trail| trail.fate == Fate::Review), jobs),
            wrong: share(wrong(false) + wrong(true), jobs),
            wrongly_allowed: wrong(false),
            wrongly_blocked: wrong(true),
            failed: count(trails, |trail| trail.fate >= Fate::Failed),
            calls: recording.calls_in(&(fault.start..end)),
            detect_s: detected.map(|look| seconds(look.at - fault.start)),
            detected_by: detected.map(|look| look.guard),
            recover_s: (recovered + drill.options.calm <= end).then(|| seconds(recovered - fault.end)),
            recheck_s: rechecked.map(|at| seconds(at - fault.end)),
            breaches: Vec::new(),
            repeats: count(hit, |trail| trail.is_repeat),
            capacity: (scenario == Scenario::Load).then_some(*capacity),
            model,
            calm: recording.step("calm", &(Duration::ZERO..fault.start)),
            steps: steps.iter().map(|(name, span)| recording.step(name, span)).collect(),
            timeline: recording.timeline(end),
        };
        figures.breaches = drill.bounds.breaches(&figures, drill.stand_in.queue.switches.recheck);
        figures
    }
}

impl Recording {
    fn sent_in(&self, span: &Range<Duration>) -> &[Trail] {
        let first_from = |time| self.trails.partition_point(|trail| trail.sent < time);
        &self.trails[first_from(span.start)..first_from(span.end)]
    }

    fn calls_in(&self, span: &Range<Duration>) -> Calls {
        let by = |time| self.looks.iter().rfind(|look| look.at <= time).copied().unwrap_or_default().calls;
        by(span.end) - by(span.start)
    }

    fn step(&self, name: &str, span: &Range<Duration>) -> StepFigures {
        let trails = self.sent_in(span);
        let mut times = Vec::from_iter(trails.iter().map(|trail| trail.enqueue_took));
        times.sort();
        let ms = |percent: usize| {
            times.get(times.len() * percent / 100).map_or(0.0, |time| time.as_micros() as f64 / 1e3)
        };
        StepFigures {
            name: name.into(),
            from_s: seconds(span.start),
            until_s: seconds(span.end),
            jobs: trails.len() as u64,
            affected: share(count(trails, |trail| trail.fate.is_affected()), trails.len() as u64),
            calls: self.calls_in(span),
            enqueue: Latency { p50_ms: ms(50), p99_ms: ms(99) },
        }
    }

    fn timeline(&self, end: Duration) -> Vec<Beat> {
        let beats = (end.div_duration_f64(BEATS.1) as u32).clamp(1, BEATS.0);
        let beat = |span: Range<Duration>| {
            let guards = self.looks.iter().filter(|look| span.contains(&look.at)).map(|look| look.guard);
            Beat {
                until_s: seconds(span.end),
                served_by: by_fate(self.sent_in(&span)),
                calls: self.calls_in(&span),
                guard: guards.max().unwrap_or_default(),
            }
        };
        (0..beats).map(|index| beat(end * index / beats..end * (index + 1) / beats)).collect()
    }
}
