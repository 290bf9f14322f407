//! The record of who did what.

use crate::{Admin, Author};
use backstop_job::{Digest, Error, JobId, Result, Time};
use backstop_ledger::{Action, ActionState, Actions, Live};
use futures::TryStreamExt;
use std::{cmp::Reverse, future::ready, pin::pin, time::Duration};
use tokio::time::sleep;

const MAX_TEXT_BYTES: usize = 1000;
const LOG_GAP: Duration = Duration::from_secs(1);
/// An action that is not written for long counts as interrupted.
const SIGN_OF_LIFE: Duration = Duration::from_secs(5);

impl Author {
    pub(crate) fn check(&self) -> Result<()> {
        match self.by.len().max(self.why.len()) {
            ..=MAX_TEXT_BYTES => Ok(()),
            _ => Err(Error::Invalid("who and why may each be at most 1,000 bytes".into())),
        }
    }
}

impl Admin {
    /// What operators have done, live changes included, newest first.
    pub async fn actions(&self) -> Result<Vec<Action>> {
        let changes = self.history().await?.into_iter().map(of_change);
        let recorded = Actions::new(&self.backend).after(0).map_ok(|piled| piled.value);
        let mut actions = Vec::from_iter(changes.chain(recorded.try_collect::<Vec<_>>().await?).rev());
        actions.sort_by_key(|action| Reverse(action.at));
        Ok(actions)
    }

    /// One action, as it stands.
    pub async fn action(&self, id: JobId) -> Result<Action> {
        let found = Actions::new(&self.backend).after(0).try_filter(|piled| ready(piled.value.id == id));
        let found = pin!(found).try_next().await?.map(|piled| piled.value);
        found.ok_or_else(|| Error::NotFound(format!("the record has no action {id}")))
    }

    /// Stops a running action, in whichever process, within about a second.
    pub async fn stop_action(&self, id: JobId, author: &Author) -> Result<()> {
        let Action { state: ActionState::Running, what, queue, .. } = self.action(id).await? else {
            return Ok(());
        };
        self.record(author, format!("stop: {what}"), queue.as_deref()).await?;
        Actions::new(&self.backend).ask_to_stop(id).await
    }

    /// Copies the record to the log for as long as it is polled, so that it outlasts a wipe of the store.
    pub async fn log_actions(&self) {
        let mut logged_until = 1000 * self.backend.store.now().0;
        loop {
            sleep(LOG_GAP).await;
            let mut actions = pin!(Actions::new(&self.backend).after(logged_until));
            while let Ok(Some(piled)) = actions.try_next().await {
                logged_until = piled.place;
                let Action { id, by, what, queue, state, done, .. } = piled.value;
                if state != ActionState::Running {
                    tracing::info!(%id, ?by, ?what, queue, %state, jobs = done, "an operator has acted");
                }
            }
        }
    }

    /// Writes down an action that is complete.
    pub(crate) async fn record(&self, author: &Author, what: String, queue: Option<&str>) -> Result<()> {
        let action = Action { state: ActionState::Done, ..self.begin(author, what, queue)? };
        Actions::new(&self.backend).write(&action).await
    }

    /// Keeps an action in the record while its `work` goes on, and then with the `jobs` that it acted on.
    pub(crate) async fn carry_out<T>(
        &self,
        action: Action,
        work: impl Future<Output = Result<T>>,
        jobs: fn(&T) -> u64,
    ) -> Result<T> {
        let record = Actions::new(&self.backend);
        record.write(&action).await?;
        let keep_writing = async {
            loop {
                sleep(SIGN_OF_LIFE).await;
                _ = record.write(&action).await;
            }
        };
        let result = tokio::select! {
            result = work => result,
            never = keep_writing => never,
        };
        let done = result.as_ref().map_or(0, jobs);
        let state = if result.is_ok() { ActionState::Done } else { ActionState::Failed };
        let error = result.as_ref().err().map(Error::to_string);
        let written = record.write(&Action { state, total: done, done, error, ..action }).await;
        result.and_then(|result| written.map(|()| result))
    }

    /// An action that begins now. It is not yet written down.
    pub(crate) fn begin(&self, author: &Author, what: String, queue: Option<&str>) -> Result<Action> {
        author.check()?;
        Ok(Action {
            id: JobId::random(),
            at: Time(self.backend.store.now()),
            by: author.by.clone(),
            what,
            why: author.why.clone(),
            queue: queue.map(String::from),
            state: ActionState::Running,
            total: 0,
            done: 0,
            error: None,
        })
    }
}

fn of_change(Live { version, at, by, what, why, .. }: Live) -> Action {
    let (id, at, state) = (Digest::of(&[&version.to_le_bytes()]).0.into(), Time(at), ActionState::Done);
    Action { id, at, by, what, why, queue: None, state, total: 0, done: 0, error: None }
}
