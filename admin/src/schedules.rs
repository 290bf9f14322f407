//! Adding, removing, pausing and running schedules.

use crate::{Admin, Author, ScheduleStatus};
use backstop_job::{AnyJob, Error, Result, Timestamp, did_you_mean};
use backstop_producer::{Producer, Ticket};
use backstop_schedule::{Book, Entry, Origin, Schedule, Schedules, Tick};

impl Admin {
    /// Adds a schedule, which any running worker fires. With `replace`, it takes the place of one of its name, even of
    /// one in code or in a file, until it is removed.
    pub async fn add_schedule(
        &self,
        schedule: Schedule,
        replace: bool,
        author: &Author,
    ) -> Result<ScheduleStatus> {
        let (name, entry) = (schedule.name(), schedule.checked(Origin::Operator, &self.schedule_producer())?);
        self.queues_meant(Some(&entry.settings.queue)).await?;
        let is_other = |old: &Entry| {
            old.retired.is_none() && (old.origin, &old.settings) != (entry.origin, &entry.settings)
        };
        self.change_schedule("add", name, author, |book, now| {
            if !replace && book.0.get(name).map_or(self.settings.schedules.contains_key(name), is_other) {
                return Err(Error::Invalid(format!(
                    "there is a schedule {name:?}: give another name, or ask to replace it"
                )));
            }
            book.put(name, entry.clone(), now);
            Ok(())
        })
        .await?;
        self.schedule(name).await
    }

    /// Removes an operator's schedule, or one whose workers are gone for good.
    pub async fn remove_schedule(&self, name: &str, author: &Author) -> Result<()> {
        let schedules = Schedules::new(&self.backend);
        let book = schedules.book().await?;
        let entry = self.schedule_in(&book, name)?;
        if !book.0.contains_key(name) || schedules.is_declared(&entry).await? {
            return Err(Error::Invalid(format!(
                "schedule {name:?} is in a worker's code or settings file: remove it there, or pause it"
            )));
        }
        self.change_schedule("remove", name, author, |book, _| {
            book.0.remove(name);
            Ok(())
        })
        .await
    }

    /// Stops a schedule within about a second, until it is resumed. The pause outlasts deploys.
    pub async fn pause_schedule(&self, name: &str, author: &Author) -> Result<ScheduleStatus> {
        self.set_schedule_paused(name, true, author).await
    }

    /// Lets it fire again, from its next tick. Those of the pause are not made up for.
    pub async fn resume_schedule(&self, name: &str, author: &Author) -> Result<ScheduleStatus> {
        self.set_schedule_paused(name, false, author).await
    }

    /// Enqueues a schedule's job now, beside its ticks, even if it is paused.
    pub async fn run_schedule(&self, name: &str, author: &Author) -> Result<Ticket<AnyJob>> {
        author.check()?;
        let Entry { settings, .. } = self.schedule_in(&Schedules::new(&self.backend).book().await?, name)?;
        self.queues().await?; // Sets the clock.
        let tick = Tick { schedule: name.into(), at: Timestamp(self.now().0 / 1000 * 1000) };
        let ticket = tick.extra_job(&settings, &self.schedule_producer()).await?;
        self.record(author, format!("run schedule {name}"), Some(&settings.queue)).await.map(|()| ticket)
    }

    async fn set_schedule_paused(
        &self,
        name: &str,
        is_paused: bool,
        author: &Author,
    ) -> Result<ScheduleStatus> {
        self.change_schedule(if is_paused { "pause" } else { "resume" }, name, author, |book, now| {
            let mut entry = self.schedule_in(book, name)?;
            if entry.is_paused != is_paused {
                (entry.is_paused, entry.since) = (is_paused, now);
                book.0.insert(name.into(), entry);
            }
            Ok(())
        })
        .await?;
        self.schedule(name).await
    }

    async fn change_schedule(
        &self,
        verb: &str,
        name: &str,
        author: &Author,
        edit: impl Fn(&mut Book, Timestamp) -> Result<()>,
    ) -> Result<()> {
        author.check()?;
        let what = format!("{verb} schedule {name}");
        let book = Schedules::new(&self.backend).change(&author.by, &what, edit).await?;
        self.record(author, what, book.0.get(name).map(|entry| entry.settings.queue.as_str())).await
    }

    /// The book's or, if no worker has yet put it there, the file's.
    pub(crate) fn schedule_in(&self, book: &Book, name: &str) -> Result<Entry> {
        match (book.0.get(name), self.settings.schedules.get(name)) {
            (Some(entry), _) => Ok(entry.clone()),
            (_, Some(own)) => {
                Schedule::from_settings(name, own.clone()).checked(Origin::File, &self.schedule_producer())
            }
            _ => {
                let known = book.0.keys().chain(self.settings.schedules.keys());
                let guess = did_you_mean(name, known.map(String::as_str));
                Err(Error::NotFound(format!("there is no schedule {name:?}{guess}")))
            }
        }
    }

    pub(crate) fn schedule_producer(&self) -> Producer {
        Producer::with_settings(self.backend.clone(), self.settings.clone())
    }
}
