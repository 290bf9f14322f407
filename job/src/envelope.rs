use crate::{
    Answer, Digest, Error, JobId, Json, Result, Timestamp, WebhookSettings, canonical_json, check_name,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const FORMAT: u32 = 1;
const MAX_NAME_BYTES: usize = 1024;
const MAX_META_BYTES: usize = 8 * 1024;

/// The most jobs that one message may carry.
pub const MAX_PACK: usize = 1000;
/// The longest that a job may be delayed or snoozed.
pub const MAX_DELAY: Duration = Duration::from_secs(400 * 24 * 3600);

/// One job on its way. A message is one envelope or, as a pack, several, a line each.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Envelope {
    v: u32,
    /// What Backstop knows of the job.
    pub job: Header,
    /// The job's own value.
    pub payload: Json,
}

/// Everything about a job but its payload.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    /// Names this job.
    pub id: JobId,
    /// The job type's [`KIND`](crate::Job::KIND).
    pub kind: String,
    /// The job type's [`VERSION`](crate::Job::VERSION).
    #[serde(default = "first_version")]
    pub version: u32,
    /// The idempotency key, scoped by queue and tenant.
    #[serde(default)]
    pub key: String,
    /// The hash of the kind and the canonical payload.
    #[serde(default)]
    pub hash: Digest,
    /// Rises at each park, wake and replay. Of two copies, the higher step wins.
    #[serde(default)]
    pub step: u32,
    /// When it entered its lane.
    pub queued_at: Timestamp,
    /// The customer that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// The end user that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The caller's own metadata, which comes back in the outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meta: Option<Json>,
    /// Orders its start and its review, and says whether it is set aside first.
    #[serde(default, skip_serializing_if = "Priority::is_normal")]
    pub priority: Priority,
    /// It does not start before this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_at: Option<Timestamp>,
    /// No call is made for it after this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    /// How often its handler has snoozed it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub snoozes: u32,
    /// The turn that it waits for, under its tenant's or its subject's rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<Box<Turn>>,
    /// When it first failed or was refused. Patience counts from here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<Timestamp>,
    /// The attempts that failed, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// When levels 1 and 2 first abstained on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub abstained_at: Option<Timestamp>,
    /// Its provisional answer, which stands until the primary has checked it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guess: Option<Box<Answer>>,
    /// How often it has been sent back to the primary, from review or for a re-check.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub recalls: u32,
    /// Rises with each appeal and undo, after which only a person may answer. A higher round wins over any step.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub round: u32,
    /// The grounds of its appeal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub appeal: Option<String>,
    /// The configured webhook that its outcomes go to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub webhook: Option<Box<str>>,
    /// The results queue that its outcomes go to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub results: Option<Box<str>>,
    /// The W3C `traceparent` of its enqueue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<Box<str>>,
}

fn first_version() -> u32 {
    1
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// Which jobs start first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    /// It starts first, and is reviewed first.
    High,
    /// The default.
    #[default]
    Normal,
    /// It gets one start in ten while others wait, is reviewed last, and waits while its queue sheds work.
    Low,
}

impl Priority {
    fn is_normal(&self) -> bool {
        *self == Self::Normal
    }
}

/// A place that a job has booked in a row of paced jobs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    /// Names the limit and its rate, so that a new rate voids the turn.
    pub row: Digest,
    /// When the job may run.
    pub at: Timestamp,
}

/// One failed attempt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// When it ended.
    pub at: Timestamp,
    /// What went wrong.
    pub error: String,
    /// The host and process that ran it.
    pub worker: String,
    /// That worker's version.
    pub worker_version: String,
}

impl Header {
    /// The header of a new job, whose key is its id.
    pub fn new(kind: &str, version: u32, payload: &[u8], now: Timestamp) -> Self {
        let id = JobId::random();
        Self {
            id,
            kind: kind.into(),
            version,
            key: id.to_string(),
            hash: Digest::of(&[kind.as_bytes(), payload]),
            step: 0,
            queued_at: now,
            tenant: None,
            subject: None,
            meta: None,
            priority: Priority::Normal,
            run_at: None,
            deadline: None,
            snoozes: 0,
            turn: None,
            failing_since: None,
            attempts: Vec::new(),
            abstained_at: None,
            guess: None,
            recalls: 0,
            round: 0,
            appeal: None,
            webhook: None,
            results: None,
            trace: None,
        }
    }

    /// Whether its deadline has passed. An appeal has none.
    pub fn is_late(&self, now: impl FnOnce() -> Timestamp) -> bool {
        self.round == 0 && self.deadline.is_some_and(|deadline| deadline <= now())
    }

    /// How long it must yet wait for its time, if at all.
    pub fn due_in(&self, now: impl FnOnce() -> Timestamp) -> Option<Duration> {
        self.run_at.map(|run_at| run_at.since(now())).filter(|wait| !wait.is_zero())
    }

    /// Refuses a header with a part that is empty or past its limit.
    pub fn check(&self) -> Result<()> {
        let parts = [
            ("kind", Some(self.kind.as_str()), MAX_NAME_BYTES),
            ("key", Some(self.key.as_str()), MAX_NAME_BYTES),
            ("tenant", self.tenant.as_deref(), MAX_NAME_BYTES),
            ("subject", self.subject.as_deref(), MAX_NAME_BYTES),
            ("the appeal's reason", self.appeal.as_deref(), MAX_NAME_BYTES),
            ("trace", self.trace.as_deref(), MAX_NAME_BYTES),
            ("meta", self.meta.as_ref().map(|meta| meta.get()), MAX_META_BYTES),
        ];
        for (part, value, limit) in parts {
            if let Some(size) = value.map(str::len).filter(|size| !(1..=limit).contains(size)) {
                return Err(Error::Invalid(format!("{part} is {size} bytes; it must be 1 to {limit}")));
            }
        }
        self.webhook.iter().try_for_each(|name| WebhookSettings::check_name(name))?;
        self.results.iter().try_for_each(|name| check_name("results queue", name))?;
        if self.step > u32::MAX / 2 {
            return Err(Error::Invalid(format!("step {} leaves no room to rise", self.step)));
        }
        if self.round > u32::MAX - 1000 {
            return Err(Error::Invalid(format!("round {} leaves no room to rise", self.round)));
        }
        Ok(())
    }
}

impl std::fmt::Display for Priority {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Envelope {
    /// Wraps a job in the current format.
    pub fn new(job: Header, payload: Json) -> Self {
        Self { v: FORMAT, job, payload }
    }

    /// Works out what a plain AMQP client may leave out, as a producer would have.
    fn complete(&mut self) -> Result<()> {
        if self.job.key.is_empty() {
            self.job.key = self.job.id.to_string();
        }
        if self.job.hash == Digest::default() {
            let payload: serde_json::Value = serde_json::from_str(self.payload.get())
                .map_err(|_| malformed("nested too deeply".into()))?;
            self.payload = canonical_json(&payload)?;
            self.job.hash = Digest::of(&[self.job.kind.as_bytes(), self.payload.get().as_bytes()]);
        }
        Ok(())
    }

    /// A message of this envelope alone.
    pub fn to_message(&self) -> Vec<u8> {
        let mut message = Vec::new();
        self.write_to(&mut message);
        message
    }

    /// Adds this envelope to a message.
    pub fn write_to(&self, message: &mut Vec<u8>) {
        message.reserve(self.payload.get().len() + 256);
        serde_json::to_writer(&mut *message, self).expect("an envelope is plain JSON");
        message.push(b'\n');
    }

    /// Reads every envelope of a message, or none. The error never quotes the message.
    pub fn read_all(message: &[u8]) -> Result<Vec<Self>> {
        let text = str::from_utf8(message).map_err(|error| malformed(format!("not UTF-8: {error}")))?;
        let mut envelopes = Vec::with_capacity(1);
        for envelope in serde_json::Deserializer::from_str(text).into_iter::<Self>() {
            let mut envelope = envelope.map_err(|error| {
                let problem = if error.is_data() { "not a Backstop envelope" } else { "not JSON" };
                malformed(format!("{problem} at line {}, column {}", error.line(), error.column()))
            })?;
            if envelope.v != FORMAT {
                return Err(malformed(format!("in format {}; this worker reads {FORMAT}", envelope.v)));
            }
            if envelopes.len() == MAX_PACK {
                return Err(malformed(format!("a pack of more than {MAX_PACK} jobs")));
            }
            envelope.complete()?;
            envelope.job.check()?;
            envelopes.push(envelope);
        }
        if envelopes.is_empty() { Err(malformed("empty".into())) } else { Ok(envelopes) }
    }
}

fn malformed(problem: String) -> Error {
    Error::Invalid(format!("the message is {problem}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::canonical_json;
    use proptest::{prelude::*, test_runner::RngSeed};

    fn message(jobs: &[(String, String)]) -> Vec<u8> {
        let mut message = Vec::new();
        for (key, text) in jobs {
            let payload = canonical_json(text).unwrap();
            let job = Header::new("note", 1, payload.get().as_bytes(), Timestamp(5));
            Envelope::new(Header { key: key.clone(), ..job }, payload).write_to(&mut message);
        }
        message
    }

    #[test]
    fn a_message_in_format_1_opens() {
        let stored = br#"{"v":1,"job":{"id":"67e55044-10b1-426f-9247-bb680e5fe0c8","kind":"note",
            "version":1,"key":"k","hash":"000102030405060708090a0b0c0d0e0f","step":2,"queued_at":5,
            "tenant":"t"},"payload":{"a":1}}"#;
        let envelope = Envelope::read_all(stored).unwrap().remove(0);
        assert_eq!((envelope.job.step, envelope.job.tenant.as_deref()), (2, Some("t")));
        assert_eq!(envelope.payload.get(), r#"{"a":1}"#);
    }

    #[test]
    fn a_newer_format_is_named() {
        let newer = String::from_utf8(message(&[("k".into(), "x".into())])).unwrap();
        let error = Envelope::read_all(newer.replace(r#""v":1"#, r#""v":9"#).as_bytes()).unwrap_err();
        assert!(error.to_string().contains("format 9"), "{error}");
    }

    #[test]
    fn an_error_does_not_quote_the_message() {
        let error = Envelope::read_all(br#"{"v":"secret"}"#).unwrap_err().to_string();
        assert_eq!(error, "the message is not a Backstop envelope at line 1, column 13");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_pack_keeps_any_keys_and_texts(jobs in prop::collection::vec(("(?s).{1,40}", "(?s).*"), 1..6)) {
            let read: Vec<(String, String)> = Envelope::read_all(&message(&jobs)).unwrap().into_iter()
                .map(|envelope| (envelope.job.key, serde_json::from_str(envelope.payload.get()).unwrap()))
                .collect();
            prop_assert_eq!(read, jobs);
        }

        #[test]
        fn a_message_cut_short_is_refused(text in ".*", cut: prop::sample::Index) {
            let whole = message(&[("k".into(), text)]);
            prop_assert!(Envelope::read_all(&whole[..cut.index(whole.len() - 1)]).is_err());
        }
    }
}
