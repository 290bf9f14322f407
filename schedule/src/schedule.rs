use crate::{Entry, Origin, Tick, Timetable};
use backstop_job::{Digest, Error, Job, Missed, Priority, Result, ScheduleSettings, Timestamp};
use backstop_producer::Producer;
use std::time::Duration;

/// A job to enqueue at each tick of a cron. Give it to a worker, or add it as an operator.
#[derive(Debug, Clone)]
#[must_use]
pub struct Schedule {
    name: String,
    /// A job that cannot be written as JSON fails where the schedule is used, and errors are handled.
    settings: Result<ScheduleSettings>,
}

impl Schedule {
    /// `cron` is minute, hour, day, month and weekday, perhaps after a second; or a word such as `@daily`.
    pub fn new<J: Job>(name: impl Into<String>, cron: impl Into<String>, job: J) -> Self {
        let settings = serde_json::to_value(job).map(|payload| ScheduleSettings {
            cron: cron.into(),
            queue: J::QUEUE.into(),
            kind: J::KIND.into(),
            version: (J::VERSION != 1).then_some(J::VERSION),
            payload,
            ..Default::default()
        });
        let unwritable = |error| Error::Invalid(format!("a schedule's job must be JSON: {error}"));
        Self { name: name.into(), settings: settings.map_err(unwritable) }
    }

    /// For a kind of job that this program has no type for.
    pub fn from_settings(name: impl Into<String>, settings: ScheduleSettings) -> Self {
        Self { name: name.into(), settings: Ok(settings) }
    }

    /// Reads the cron in this IANA time zone, such as `Europe/Berlin`, in place of UTC.
    pub fn zone(self, zone: impl Into<String>) -> Self {
        self.edit(|settings| settings.zone = Some(zone.into()))
    }

    /// Fires up to this long after each tick, always by the same amount. Zero is exact.
    pub fn spread(self, spread: Duration) -> Self {
        self.edit(|settings| settings.spread = Some(spread))
    }

    /// Lets missed ticks go, where by default the latest fires once.
    pub fn skip_missed(self) -> Self {
        self.edit(|settings| settings.missed = Missed::Skip)
    }

    /// Sends its jobs to this queue in place of [`Job::QUEUE`].
    pub fn queue(self, queue: impl Into<String>) -> Self {
        self.edit(|settings| settings.queue = queue.into())
    }

    /// The customer that its jobs belong to.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        self.edit(|settings| settings.tenant = Some(tenant.into()))
    }

    /// Its jobs' priority.
    pub fn priority(self, priority: Priority) -> Self {
        self.edit(|settings| settings.priority = priority)
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Finds any mistake in it, and gives its entry for the book. It reaches no server.
    pub fn checked(&self, origin: Origin, producer: &Producer) -> Result<Entry> {
        let (name, settings) = (&self.name, self.settings.clone()?);
        settings.check(name)?;
        let named = |error| Error::Invalid(format!("schedule {name:?}: {error}"));
        let timetable = Timetable::new(&settings.cron, settings.zone.as_deref()).map_err(named)?;
        let tick = Tick { schedule: name.clone(), at: Timestamp::default() };
        tick.job(&settings, producer).ticket().map_err(named)?;
        Ok(Entry {
            offset_ms: timetable.offset(name, settings.spread).map_err(named)?.as_millis() as u64,
            home: settings.queue.clone(),
            settings,
            origin,
            deploy: Digest::default(),
            since: Timestamp::default(),
            is_paused: false,
            retired: None,
        })
    }

    fn edit(mut self, edit: impl FnOnce(&mut ScheduleSettings)) -> Self {
        if let Ok(settings) = &mut self.settings {
            edit(settings);
        }
        self
    }
}
