//! What a worker's own schedules make of the book.
//!
//! Workers that declare the very same schedules are a *deploy*. An entry is its deploy's for as long as that has a
//! running worker, so old and new workers never take turns at it.

use crate::{Book, Entry, Origin};
use backstop_job::{Digest, Result, Timestamp};
use std::{collections::BTreeMap, time::Duration};

/// A retired schedule keeps its pause and its place this long, in case its workers come back.
const RETIRED_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// The schedules in one worker's code and file.
pub(crate) struct Declared {
    /// `None` if it has none.
    pub deploy: Option<Digest>,
    entries: BTreeMap<String, Entry>,
    /// The queues that it runs.
    queues: Vec<String>,
}

/// One change to an entry.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Amendment {
    Declare,
    Retire,
    Forget,
}

impl Declared {
    pub fn new(mut book: Book, queues: Vec<String>) -> Result<Self> {
        book.fit()?;
        let deploy = Digest::of(&[&serde_json::to_vec(&book).expect("a book is plain JSON")]);
        for entry in book.0.values_mut() {
            entry.deploy = deploy;
            if let Some(own) = queues.first().filter(|_| !queues.contains(&entry.home)) {
                entry.home.clone_from(own);
            }
        }
        Ok(Self { deploy: (!book.0.is_empty()).then_some(deploy), entries: book.0, queues })
    }

    /// Any worker fires an operator's schedule. Another stops as soon as the last worker that declares it does.
    pub fn fires(&self, name: &str, entry: &Entry) -> bool {
        let is_own = self.entries.get(name).is_some_and(|own| own.settings == entry.settings);
        entry.is_active() && (entry.origin == Origin::Operator || is_own)
    }

    /// Whether it may ever have to amend this book.
    pub fn has_a_say(&self, book: &Book) -> bool {
        self.deploy.is_some() || book.0.values().any(|entry| self.is_successor(entry))
    }

    /// What is to change. `is_gone` says whether a deploy has been gone for long enough for an amendment.
    pub fn amendments(
        &self,
        book: &Book,
        is_gone: impl Fn(Digest, Amendment) -> bool,
        now: Timestamp,
    ) -> Vec<(String, Amendment)> {
        use Amendment::*;
        let new = self.entries.keys().filter(|name| !book.0.contains_key(*name)).map(|name| (name, Declare));
        let known = book.0.iter().filter(|(_, entry)| entry.origin != Origin::Operator);
        let changed = known.filter_map(|(name, entry)| {
            let is_left = |amendment| Some(entry.deploy) != self.deploy && is_gone(entry.deploy, amendment);
            match entry.retired {
                _ if self.entries.contains_key(name) => {
                    (entry.retired.is_some() || is_left(Declare)).then_some((name, Declare))
                }
                None => (self.is_successor(entry) && is_left(Retire)).then_some((name, Retire)),
                Some(retired) => (now.since(retired) > RETIRED_FOR).then_some((name, Forget)),
            }
        });
        new.chain(changed).map(|(name, amendment)| (name.clone(), amendment)).collect()
    }

    pub fn amend(&self, book: &mut Book, amendments: Vec<(String, Amendment)>, now: Timestamp) {
        for (name, amendment) in amendments {
            match amendment {
                Amendment::Declare => book.put(&name, self.entries[&name].clone(), now),
                Amendment::Retire => _ = book.0.entry(name).and_modify(|entry| entry.retired = Some(now)),
                Amendment::Forget => _ = book.0.remove(&name),
            }
        }
    }

    /// Only a worker that does the declarers' work can tell that a schedule was removed, and not merely missed.
    fn is_successor(&self, entry: &Entry) -> bool {
        entry.origin != Origin::Operator && self.queues.contains(&entry.home)
    }
}
