//! Holds a journal against the promises.

use crate::{
    journal::{Line, Millis},
    roles::follow_up_of,
};
use std::collections::{BTreeMap, BTreeSet};

/// A run that was claimed just before a cancel may begin this long after it.
const CANCEL_NOTICE: Millis = 1000;
/// A worker can be frozen between its last look at its lease and a handler's first line: once on each thread.
const THAW: Millis = 500;

#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub jobs: usize,
    pub runs: usize,
    /// Jobs with no result that were not cancelled: lost, or stuck.
    pub unfinished: Vec<u64>,
    pub two_results: Vec<u64>,
    /// Finished or cancelled jobs that ran again.
    pub ran_again: Vec<u64>,
    /// Jobs with a result that none of their runs gave.
    pub made_up: Vec<u64>,
    /// Jobs that got a second result or run because Redis lost the first.
    pub repeated_after_loss: usize,
    /// Runs of finished jobs that a frozen worker was just starting.
    pub begun_at_thaw: usize,
    /// Whether copies stayed in the queue when every job had had its time.
    pub is_left_with_work: bool,
}

#[derive(Default)]
struct Story {
    is_owed: bool,
    may_be_cancelled: bool,
    cancelled: Option<Millis>,
    /// Each run's worker and start.
    runs: BTreeMap<u64, (u64, Millis)>,
    /// When each result was first seen.
    results: BTreeMap<u64, Millis>,
}

impl Findings {
    pub fn passes(&self) -> bool {
        self.jobs > 0
            && !self.is_left_with_work
            && [&self.unfinished, &self.two_results, &self.ran_again, &self.made_up]
                .iter()
                .all(|keys| keys.is_empty())
    }
}

pub fn check(lines: &[Line]) -> Findings {
    let (mut losses, mut thaws, mut findings) = (Vec::new(), BTreeMap::new(), Findings::default());
    let mut stories = BTreeMap::<u64, Story>::new();
    for line in lines {
        match *line {
            Line::Enqueued(key) => stories.entry(key).or_default().is_owed = true,
            Line::Cancelling(key) => stories.entry(key).or_default().may_be_cancelled = true,
            Line::Cancelled { key, at } => stories.entry(key).or_default().cancelled = Some(at),
            Line::Ran { key, run, worker, at } => {
                _ = stories.entry(key).or_default().runs.insert(run, (worker, at))
            }
            Line::Done { key, run, at } => {
                stories.entry(key).or_default().results.entry(run).or_insert(at);
                follow_up_of(key).into_iter().for_each(|key| stories.entry(key).or_default().is_owed = true);
            }
            Line::Loss { since, began, ended } => losses.push((since, began, ended)),
            Line::Thawed { worker, at } => _ = thaws.insert((worker, at), threads()),
        }
    }
    for (key, story) in stories {
        (findings.jobs, findings.runs) =
            (findings.jobs + usize::from(story.is_owed), findings.runs + story.runs.len());
        if story.is_owed && story.results.is_empty() && !story.may_be_cancelled {
            findings.unfinished.push(key);
        }
        let results = story.results.iter().map(|(run, seen)| Some((*seen, story.runs.get(run)?.1)));
        let Some(results) = results.collect::<Option<BTreeSet<_>>>() else {
            findings.made_up.push(key);
            continue;
        };
        // A result was recorded some time between its run's start and when it was seen.
        let was_lost = |(seen, started): (Millis, Millis), by: Millis| {
            losses.iter().any(|(since, began, ended)| *since <= seen && started <= *ended && *began <= by)
        };
        let is_doubled =
            |a: (Millis, Millis), b: (Millis, Millis)| a < b && !was_lost(a, b.0) && !was_lost(b, a.0);
        if results.iter().any(|a| results.iter().any(|b| is_doubled(*a, *b))) {
            findings.two_results.push(key);
        }
        let mut is_repeated = results.len() > 1;
        for (worker, start) in story.runs.into_values() {
            let mut earlier = results.iter().filter(|(seen, _)| *seen < start).peekable();
            is_repeated |= earlier.peek().is_some();
            if earlier.any(|result| !was_lost(*result, start))
                || story.cancelled.is_some_and(|at| at + CANCEL_NOTICE < start)
            {
                match thaws.range_mut((worker, start.saturating_sub(THAW))..=(worker, start)).next() {
                    Some((_, left @ 1..)) => {
                        (*left, findings.begun_at_thaw, is_repeated) =
                            (*left - 1, findings.begun_at_thaw + 1, false)
                    }
                    _ => findings.ran_again.push(key),
                }
            }
        }
        let is_faulted =
            [&findings.two_results, &findings.ran_again].iter().any(|keys| keys.last() == Some(&key));
        findings.repeated_after_loss += usize::from(is_repeated && !is_faulted);
    }
    findings
}

fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Whether the checker finds a loss and a double result that are planted in this journal.
pub fn catches_plants(lines: &[Line]) -> bool {
    let last_loss = lines
        .iter()
        .filter_map(|line| if let Line::Loss { ended, .. } = line { Some(*ended) } else { None })
        .max();
    let victim = lines.iter().find_map(|line| match *line {
        Line::Ran { key, run, at, .. } if Some(at) > last_loss && follow_up_of(key).is_none() => lines
            .iter()
            .any(|line| matches!(*line, Line::Done { run: done, .. } if done == run))
            .then_some((key, at)),
        _ => None,
    });
    let Some((key, at)) = victim else { return false };
    let lost = lines.iter().filter(|line| !matches!(**line, Line::Done { key: done, .. } if done == key));
    let double = [Line::Ran { key, run: 0, worker: 0, at }, Line::Done { key, run: 0, at }];
    check(&Vec::from_iter(lost.copied())).unfinished.contains(&key)
        && check(&[lines, &double].concat()).two_results.contains(&key)
}

#[cfg(test)]
mod tests {
    use super::{Line::*, *};

    fn run(run: u64, at: Millis) -> [Line; 2] {
        [Ran { key: 1, run, worker: 0, at }, Done { key: 1, run, at: at + 5 }]
    }

    fn after_one_run(more: &[Line]) -> Findings {
        check(&[&[Enqueued(1)], &run(7, 1000)[..], more].concat())
    }

    #[test]
    fn a_clean_journal_passes_even_with_an_event_twice_and_a_run_that_was_cut_short() {
        let more = [Done { key: 1, run: 7, at: 9000 }, Ran { key: 1, run: 6, worker: 1, at: 10 }];
        assert!(after_one_run(&more).passes() && !check(&[]).passes());
        assert!(catches_plants(&[&[Enqueued(1)], &run(7, 1000)[..]].concat()));
    }

    #[test]
    fn a_lost_job_a_lost_follow_up_and_a_made_up_result_are_found() {
        assert_eq!(after_one_run(&[Enqueued(2)]).unfinished, [2]);
        assert!(after_one_run(&[Enqueued(2), Cancelling(2)]).passes());
        let (key, follow_up) = (2..).find_map(|key| Some((key, follow_up_of(key)?))).unwrap();
        assert_eq!(
            after_one_run(&[Ran { key, run: 8, worker: 0, at: 0 }, Done { key, run: 8, at: 1 }]).unfinished,
            [follow_up]
        );
        assert_eq!(after_one_run(&[Done { key: 1, run: 8, at: 2000 }]).made_up, [1]);
    }

    #[test]
    fn a_second_result_or_run_is_excused_only_by_a_loss_of_the_first() {
        let with = |since, began| {
            after_one_run(&[&run(8, 5000)[..], &[Loss { since, began, ended: began + 10 }]].concat())
        };
        assert!(with(0, 3000).passes() && with(0, 3000).repeated_after_loss == 1);
        for findings in [after_one_run(&run(8, 5000)), with(0, 500), with(2000, 3000), with(0, 6000)] {
            assert_eq!((findings.two_results, findings.ran_again), (vec![1], vec![1]));
        }
    }

    #[test]
    fn a_thaw_excuses_one_run_for_each_thread_and_a_cancel_none() {
        let runs = |count| (0..count as u64).map(|run| Ran { key: 1, run: 100 + run, worker: 2, at: 9000 });
        let with =
            |count, worker| after_one_run(&Vec::from_iter(runs(count).chain([Thawed { worker, at: 8999 }])));
        assert!(with(threads(), 2).passes() && !with(threads() + 1, 2).passes() && !with(1, 1).passes());
        assert_eq!(check(&[Enqueued(1), Cancelled { key: 1, at: 0 }, run(7, 5000)[0]]).ran_again, [1]);
    }
}
