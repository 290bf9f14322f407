//! Rows in, outcomes out, in input order.

use super::{patience::Patience, resume::OutputFile};
use crate::{
    Exit,
    commands::enqueue::unconfirmed,
    input::{BadRow, BadRows, Row},
    output::{OutcomePrinter, Summary, count, note},
};
use anyhow::{Context, Result, bail};
use backstop_admin::Admin;
use backstop_job::{Cause, Digest, Outcome, State};
use backstop_moderation::{Moderate, Verdict};
use backstop_producer::{Producer, Ticket};
use futures::{
    FutureExt, StreamExt,
    future::{LocalBoxFuture, try_join_all},
    stream::FuturesOrdered,
};
use indicatif::ProgressBar;
use std::{collections::HashMap, pin::pin, time::Duration};
use tokio::{
    sync::mpsc,
    time::{Instant, interval},
};

/// How much may be under way. A row weighs one, and one more for each 4 KiB of content.
const WINDOW: usize = 6000;
const CHUNK: usize = 256;
const WATCH_GAP: Duration = Duration::from_secs(1);
/// The least time for which the queue must be empty or unreachable before rows are given up.
const STALL: Duration = Duration::from_secs(15);

pub struct Flow {
    pub producer: Producer,
    pub admin: Admin,
    pub queue: String,
    /// Then each job is forgotten once it is printed, or memory would grow with the file.
    pub in_memory: bool,
    pub patience: Patience,
    pub printer: Option<OutcomePrinter>,
    pub file: Option<OutputFile>,
    pub bar: ProgressBar,
}

/// A row that needed no job has no ticket.
type Finished = (Row, Outcome<Verdict>, Option<Ticket<Moderate>>);

/// The rows under way.
#[derive(Default)]
struct Window<'a> {
    rows: FuturesOrdered<LocalBoxFuture<'a, Result<Finished>>>,
    weight: usize,
    /// Equal rows share a job, which must not be forgotten before the last of them has its outcome.
    sharers: HashMap<Digest, usize>,
}

#[derive(Default)]
struct Tally {
    summary: Summary,
    bad_rows: BadRows,
    kept: u64,
    undecided: u64,
    first_reason: Option<String>,
}

fn weight(row: &Row) -> usize {
    1 + (row.text.len() + row.image.as_ref().map_or(0, |image| image.as_str().len())) / 4096
}

impl Flow {
    pub async fn run(mut self, mut input: mpsc::Receiver<Result<Result<Row, BadRow>>>) -> Result<Exit> {
        let mut printer = self.printer.take();
        let (mut window, mut tally) = (Window::default(), Tally::default());
        let (mut chunk, mut has_input) = (Vec::new(), true);
        let (mut watch, mut last_work) = (interval(WATCH_GAP), Instant::now());
        let mut interrupt = pin!(tokio::signal::ctrl_c());
        while has_input || !window.rows.is_empty() {
            tokio::select! {
                read = input.recv_many(&mut chunk, CHUNK), if has_input && window.weight < WINDOW => {
                    has_input = read > 0;
                    let rows = chunk.drain(..).filter_map(|row| row.map(|row| tally.bad_rows.screen(row)).transpose());
                    self.start(rows.collect::<Result<_>>()?, &mut window, &mut tally).await?;
                    last_work = Instant::now();
                }
                Some(first) = window.rows.next() => {
                    let ready = std::iter::from_fn(|| window.rows.next().now_or_never().flatten());
                    let finished = std::iter::once(first).chain(ready).collect::<Result<_>>()?;
                    let finished = self.finish(finished, &mut window, &mut tally).await?;
                    printer.iter_mut().try_for_each(|printer| printer.print(&finished))?;
                    last_work = Instant::now();
                }
                _ = &mut interrupt => {
                    self.file.iter().try_for_each(OutputFile::flush)?;
                    let remedy = if self.file.is_some() { "; the same command goes on from here" } else { "" };
                    bail!("interrupted after {}{remedy}", count(self.bar.position(), "row"));
                }
                _ = watch.tick(), if !window.rows.is_empty() => self.watch(&mut last_work).await?,
            }
        }
        drop(window);
        self.bar.finish_and_clear();
        let has_file = self.file.map(OutputFile::finish).transpose()?.is_some();
        Ok(tally.report(has_file))
    }

    async fn start<'a>(&'a self, rows: Vec<Row>, window: &mut Window<'a>, tally: &mut Tally) -> Result<()> {
        let mut settled = Vec::new();
        for row in &rows {
            let kept = self.file.as_ref().map(|file| file.kept(row)).transpose()?.flatten();
            tally.kept += u64::from(kept.is_some());
            let unsent = || Outcome::unanswered(row.key.to_string(), State::Unknown);
            settled.push(kept.or_else(|| self.patience.has_given_up().then(unsent)));
        }
        let to_run = rows.iter().zip(&settled).filter(|(_, settled)| settled.is_none());
        let jobs = to_run.map(|(row, _)| row.job(&self.producer, &self.queue).again());
        let mut tickets = self.producer.enqueue_each(jobs).await.into_iter();
        for (row, settled) in rows.into_iter().zip(settled) {
            let (key, weight) = (row.key, weight(&row));
            let finished = match settled.ok_or_else(|| tickets.next().expect("each other row was enqueued")) {
                Ok(outcome) => std::future::ready(Ok((row, outcome, None))).boxed_local(),
                Err(Ok(ticket)) => {
                    *window.sharers.entry(key).or_default() += 1;
                    self.outcome(row, ticket).boxed_local()
                }
                Err(Err(error)) => {
                    tally.bad_rows.refused(&row, error).with_context(|| unconfirmed(row.line))?;
                    continue;
                }
            };
            window.weight += weight;
            window.rows.push_back(finished);
        }
        Ok(())
    }

    async fn outcome(&self, row: Row, ticket: Ticket<Moderate>) -> Result<Finished> {
        let outcome = Outcome { meta: None, ..self.patience.wait(&ticket).await? };
        self.file.iter().try_for_each(|file| file.keep(&row, &outcome))?;
        Ok((row, outcome, Some(ticket)))
    }

    async fn finish(
        &self,
        finished: Vec<Finished>,
        window: &mut Window<'_>,
        tally: &mut Tally,
    ) -> Result<Vec<(Row, Outcome<Verdict>)>> {
        let (mut rows, mut spent) = (Vec::new(), Vec::new());
        for (row, outcome, ticket) in finished {
            window.weight -= weight(&row);
            if ticket.is_some()
                && let Some(sharers) = window.sharers.remove(&row.key)
            {
                window.sharers.extend((sharers > 1).then(|| (row.key, sharers - 1)));
                spent.extend(ticket.filter(|_| sharers == 1 && self.in_memory));
            }
            tally.add(&outcome);
            rows.push((row, outcome));
        }
        try_join_all(spent.iter().map(Ticket::forget)).await?;
        self.file.iter().try_for_each(|file| file.write(&rows))?;
        self.bar.inc(rows.len() as u64);
        Ok(rows)
    }

    /// Gives up on rows that would otherwise be waited for without end.
    async fn watch(&self, last_work: &mut Instant) -> Result<()> {
        self.file.iter().try_for_each(OutputFile::flush)?;
        let is_stalled = last_work.elapsed() > self.patience.limit.max(STALL);
        let reason = match self.admin.status_of(std::slice::from_ref(&self.queue)).await {
            Ok(status) if status.workers.iter().any(|pool| pool.braking) => "most rows die",
            Ok(status) if status.queues[0].paused => "the queue is paused",
            Ok(status) if status.queues[0].backlog + status.queues[0].in_hand > 0 => {
                *last_work = Instant::now();
                return Ok(());
            }
            // Others' jobs may wait for months, and no row of its own is waited for that long.
            Ok(status)
                if status.queues[0].has_work()
                    && last_work.elapsed() < self.patience.longest_wait() + STALL =>
            {
                return Ok(());
            }
            Ok(_) if is_stalled => "the servers have no record of some rows",
            Err(error) if is_stalled => bail!(error),
            _ => return Ok(()),
        };
        if !self.patience.has_given_up() {
            note(&format!("stopping early: {reason}"));
            self.patience.give_up();
        }
        Ok(())
    }
}

impl Tally {
    fn add(&mut self, outcome: &Outcome<Verdict>) {
        self.summary.add(outcome);
        // For a row that the primary declined, review is the outcome, and a second run would give the same.
        if outcome.result.is_none() && outcome.cause != Some(Cause::Declined) {
            self.undecided += 1;
            self.first_reason = self.first_reason.take().or_else(|| outcome.reason.clone());
        }
    }

    fn report(self, has_file: bool) -> Exit {
        self.summary.print();
        if self.kept > 0 {
            note(&format!("{} kept from the run before", count(self.kept, "row")));
        }
        let exit = self.bad_rows.finish();
        if self.undecided == 0 {
            return exit;
        }
        let reason = self.first_reason.map(|reason| format!(" (the first: {reason})")).unwrap_or_default();
        let remedy = if has_file {
            "The same command takes them up again"
        } else {
            "With --output, a second run pays only for such rows"
        };
        note(&format!("{} left undecided{reason}. {remedy}", count(self.undecided, "row")));
        Exit::Failed
    }
}
