use backstop_job::{AnyJob, ScheduleSettings, Time, Timestamp};
use backstop_producer::{Enqueue, Producer};
use serde_json::json;

const PREFIX: &str = "schedule:";
const BY_HAND: &str = ":run-";

/// The tick that a job is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tick {
    /// The schedule's name.
    pub schedule: String,
    /// The cron's time, before any spread; or when an operator ran the schedule.
    pub at: Timestamp,
}

impl Tick {
    /// Reads it from a job's key. `None` if no schedule made that key.
    pub fn of(key: &str) -> Option<Self> {
        let (schedule, rest) = key.strip_prefix(PREFIX)?.split_once(':')?;
        let at: jiff::Timestamp = rest.split(BY_HAND).next()?.parse().ok()?;
        Some(Self { schedule: schedule.into(), at: Timestamp(at.as_millisecond().try_into().ok()?) })
    }

    /// Its job's key, which is the same on every worker.
    pub fn key(&self) -> String {
        format!("{PREFIX}{}:{}", self.schedule, self.at)
    }

    /// Its job.
    pub fn job(&self, settings: &ScheduleSettings, producer: &Producer) -> Enqueue<AnyJob> {
        let job = producer.enqueue_json(&settings.queue, &settings.kind, settings.payload.clone());
        let job = job.key(self.key()).priority(settings.priority).findable();
        let job = settings.version.into_iter().fold(job, Enqueue::version);
        let job = settings.tenant.iter().fold(job, Enqueue::tenant);
        job.meta(json!({ "schedule": self.schedule, "tick": Time(self.at) }))
    }

    /// The job of a run that an operator asked for, under a key that no tick and no other run has.
    pub fn extra_job(&self, settings: &ScheduleSettings, producer: &Producer) -> Enqueue<AnyJob> {
        self.job(settings, producer).key(format!("{}{BY_HAND}{:08x}", self.key(), fastrand::u32(..)))
    }
}

#[test]
fn a_key_names_its_tick() {
    let tick = Tick { schedule: "a.b".into(), at: Timestamp(1_800_000_000_000) };
    assert_eq!(tick.key(), "schedule:a.b:2027-01-15T08:00:00Z");
    assert_eq!(Tick::of(&tick.key()).as_ref(), Some(&tick));
    assert_eq!(Tick::of(&format!("{}:run-0a", tick.key())), Some(tick));
    assert_eq!([Tick::of("photo-42"), Tick::of("schedule:a:soon")], [None, None]);
}
