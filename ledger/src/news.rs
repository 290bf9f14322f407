//! Tells a job's owner of its outcome: in a results queue, or by a job that posts it to a webhook.

use crate::{
    Ledger,
    listing::{QUEUES, RESULTS},
    record::{Outgoing, Record, Stored, row_key},
    tags::Tags,
};
use backstop_backend::{Backend, Change, Expect, Stamp, Subscription, Written};
use backstop_job::{
    Cause, Digest, Envelope, Event, EventKind, Header, Json, Result, State, Time, WebhookSettings,
};

/// The broker queue that holds a results queue.
pub(crate) fn results_queue(name: &str) -> String {
    format!("{RESULTS}:{name}")
}

/// Subscribes to a results queue.
pub async fn subscribe_to_results(
    backend: &Backend,
    name: &str,
    prefetch: u16,
) -> Result<Box<dyn Subscription>> {
    backend.broker.subscribe(&results_queue(name), prefetch).await
}

impl Ledger {
    /// Gives a job the queue's own webhook and results queue, so that whoever finds it parked needs no settings.
    pub(crate) fn address(&self, job: &mut Header) {
        let [webhook, results] = self.audience(job).map(|name| name.map(Box::from));
        (job.webhook, job.results) = (webhook, results);
    }

    pub(crate) fn has_audience(&self, job: &Header) -> bool {
        self.audience(job) != [None, None]
    }

    /// Its webhook, and its results queue.
    fn audience<'a>(&'a self, job: &'a Header) -> [Option<&'a str>; 2] {
        [(&job.webhook, &self.settings.webhook), (&job.results, &self.settings.results)]
            .map(|(own, queues)| own.as_deref().or(queues.as_deref()))
    }

    /// Publishes the event that a record stands for, if there is one and anyone listens.
    pub(crate) async fn tell(&self, job: &Header, record: &Record) -> Result<()> {
        let [webhook, results] = self.audience(job);
        let Some(event) = webhook.or(results).and_then(|_| self.event(job, record)) else { return Ok(()) };
        let json = serde_json::value::to_raw_value(&event).expect("an event is plain JSON");
        if let Some(name) = results {
            // Only listings depend on the rosters, so a failure there is let pass.
            _ = self.list_on(RESULTS, name).await;
            self.publish(&results_queue(name), vec![json.get().to_owned().into()]).await?;
        }
        if let Some(queue) = webhook.map(WebhookSettings::queue) {
            let delivery = Envelope::new(self.delivery(job, record, &event), json);
            _ = self.list_on(QUEUES, &queue).await;
            self.other(&queue).dispatch(&[&delivery], 1).await.remove(0)?;
        }
        Ok(())
    }

    /// Writes the record of a job of which no one holds a delivery, and tells its owner. Says whether it was written.
    pub(crate) async fn write_and_tell(
        &self,
        (job, old): (&Header, Option<&Stored>),
        mut record: Record,
        amend: impl FnOnce(&mut Change),
    ) -> Result<bool> {
        record.outbox.extend(self.has_audience(job).then_some(Outgoing::Tell));
        let stamp = Stamp::fresh();
        let mut change = self.replace(row_key(job), old, stamp, &record);
        amend(&mut change);
        let is_written = self.writes.call(change).await? == Written::Applied;
        if is_written && let Err(error) = self.tell_if_owed(job, Stored { stamp, record }).await {
            // The record stands, and the sweep sends the event.
            self.complain(&error);
        }
        Ok(is_written)
    }

    pub(crate) async fn tell_if_owed(&self, job: &Header, stored: Stored) -> Result<()> {
        if !stored.owes_news_of(job) {
            return Ok(());
        }
        self.tell(job, &stored.record).await?;
        self.empty_outbox(job, stored).await
    }

    /// Notes that a record's outbox is published, unless the record has changed.
    pub(crate) async fn empty_outbox(&self, job: &Header, mut stored: Stored) -> Result<()> {
        stored.record.outbox.clear();
        let told = self.put(row_key(job), Expect::Stamp(stored.stamp), Stamp::fresh(), &stored.record);
        self.writes.call(told).await.map(drop)
    }

    fn event(&self, job: &Header, record: &Record) -> Option<Event<Json>> {
        let data = self.report_of((job.tenant.as_deref(), &job.key), record.clone());
        let (kind, turn) = match data.outcome.state {
            // Its owner has heard of this guess.
            State::Done if data.outcome.provisional && job.guess.is_some() => return None,
            State::Done => (EventKind::Done, data.outcome.revision),
            State::Review => (EventKind::Review, record.step),
            State::Dead if data.outcome.cause == Some(Cause::Conflict) => (EventKind::Conflict, record.step),
            State::Dead => (EventKind::Dead, record.step),
            State::Cancelled => (EventKind::Cancelled, 0),
            State::Queued | State::Running | State::Waiting | State::Unknown => return None,
        };
        let (job, state) = (<[u8; 16]>::from(record.id), data.outcome.state.to_string());
        let id = Digest::of(&[&job, state.as_bytes(), &turn.to_le_bytes()]).0.into();
        Some(Event { v: Event::<Json>::FORMAT, id, kind, timestamp: Time(self.now()), data })
    }

    /// The job that posts an event. All of it derives from the event's id, so one that is sent twice is posted once.
    fn delivery(&self, job: &Header, record: &Record, event: &Event<Json>) -> Header {
        let tags = if record.is_erased() { Tags::default() } else { Tags::of(&self.queue, job) };
        Header {
            id: event.id,
            key: format!("{tags}{}", event.id),
            tenant: job.tenant.clone(),
            trace: job.trace.clone(),
            ..Header::new(Event::<Json>::WEBHOOK_KIND, 1, &<[u8; 16]>::from(event.id), self.now())
        }
    }
}

impl Stored {
    pub fn owes_news_of(&self, job: &Header) -> bool {
        self.record.id == job.id && matches!(self.record.outbox[..], [Outgoing::Tell])
    }
}
