//! Publishing jobs: to their lanes or, if they are not yet due, straight to the waiting shelf.

use crate::{
    Lane, Ledger,
    record::{Record, row_key},
    shelf::copy_message,
};
use backstop_backend::{Change, Expect, Stamp};
use backstop_job::{Cause, Envelope, Header, Parked, Result, Shelf};
use bytes::Bytes;
use futures::future::join_all;
use std::collections::BTreeMap;

/// Why a job waits for its time.
pub const DELAYED: &str = "it is not due yet";

impl Ledger {
    /// Publishes jobs to their lanes, up to `pack` in a message, and gives a confirm for each.
    pub(crate) async fn dispatch(&self, jobs: &[&Envelope], pack: usize) -> Vec<Result<()>> {
        let mut lanes = BTreeMap::<Lane, Vec<usize>>::new();
        for (index, lane) in
            self.place(&Vec::from_iter(jobs.iter().map(|job| &job.job))).await.into_iter().enumerate()
        {
            lanes.entry(lane).or_default().push(index);
        }
        let publish = |(lane, indexes): (&Lane, &Vec<usize>)| {
            self.publish_packed(*lane, indexes.iter().map(|index| jobs[*index]).collect(), pack)
        };
        let (sent, mut confirms) =
            (join_all(Vec::from_iter(lanes.iter().map(publish))).await, vec![Ok(()); jobs.len()]);
        for ((lane, indexes), sent) in lanes.iter().zip(sent) {
            for (index, confirm) in indexes.iter().zip(sent).filter(|(_, confirm)| confirm.is_err()) {
                self.note_taken(*lane, &jobs[*index].job);
                self.suspect(*lane);
                confirms[*index] = confirm;
            }
        }
        if confirms.iter().any(Result::is_err) {
            self.best_effort(async { Ok(self.count_taken().await) }).await;
        }
        confirms
    }

    /// Parks new jobs whose keys are marked, and gives a confirm for each.
    pub(crate) async fn park_until_due(&self, jobs: &[&Envelope]) -> Vec<Result<()>> {
        if jobs.is_empty() {
            return Vec::new();
        }
        let parked = Vec::from_iter(jobs.iter().map(|envelope| self.delayed(&envelope.job)));
        let copy = |(parked, job): (&Parked, &&Envelope)| {
            copy_message(Some(parked), job.payload.get().as_bytes(), 0)
        };
        let copies = parked.iter().zip(jobs).map(copy).collect();
        let confirms = self.broker.publish(&self.shelf_name(Shelf::Waiting), copies).await;
        let (mut confirmed, mut changes) = (Vec::new(), Vec::new());
        for ((parked, job), _) in
            parked.iter().zip(jobs).zip(&confirms).filter(|(_, confirm)| confirm.is_ok())
        {
            let (over_mark, record) = (Expect::Stamp(Stamp::VACANT), Record::of_parked(parked));
            let entries =
                vec![self.listing(parked, Bytes::copy_from_slice(job.payload.get().as_bytes()), None)];
            changes
                .push(Change { entries, ..self.put(row_key(&job.job), over_mark, Stamp::fresh(), &record) });
            confirmed.push(*job);
        }
        // Unlisted, they would wait for the next sweep. A worker that gets them parks them at the same step.
        if self.best_effort(self.store.write(&self.queue, &changes)).await.is_none() {
            self.dispatch(&confirmed, self.settings.pack).await;
        }
        confirms
    }

    fn delayed(&self, job: &Header) -> Parked {
        let (mut job, at) = (Header { step: job.step + 1, ..job.clone() }, job.run_at.unwrap_or_default());
        self.address(&mut job);
        let (reason, worker_version) = (DELAYED.into(), String::new());
        Parked { job, cause: Cause::Delayed, reason, at, worker_version, content: None, hint: None }
    }

    /// Gives a confirm for each job. A pack is no larger than the largest payload, unless it holds one job.
    async fn publish_packed(&self, lane: Lane, jobs: Vec<&Envelope>, pack: usize) -> Vec<Result<()>> {
        let mut packs: Vec<(Vec<u8>, usize)> = Vec::new();
        for envelope in jobs {
            let has_room = |(message, count): &(Vec<u8>, usize)| {
                let size = message.len() + envelope.payload.get().len();
                *count < pack && size as u64 <= self.settings.max_payload.as_u64()
            };
            if !packs.last().is_some_and(has_room) {
                packs.push((Vec::new(), 0));
            }
            let (message, count) = packs.last_mut().expect("a pack is open");
            envelope.write_to(message);
            *count += 1;
        }
        let (messages, counts): (Vec<Bytes>, Vec<usize>) =
            packs.into_iter().map(|(m, n)| (m.into(), n)).unzip();
        let confirms = self.broker.publish(&self.lane_name(lane), messages).await.into_iter().zip(counts);
        let riders: usize =
            confirms.clone().filter(|(confirm, _)| confirm.is_ok()).map(|(_, count)| count - 1).sum();
        if riders > 0 {
            self.best_effort(self.count_riders(riders as i64)).await;
        }
        confirms.flat_map(|(confirm, count)| std::iter::repeat_n(confirm, count)).collect()
    }
}
