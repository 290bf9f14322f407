use super::{count, note};
use backstop_job::{Outcome, ServedBy, State};
use backstop_moderation::{Action, Verdict};
use indicatif::HumanCount;
use std::{collections::BTreeMap, fmt::Display};

/// Counts outcomes by action and by level.
#[derive(Default)]
pub struct Summary {
    rows: u64,
    actions: BTreeMap<Action, u64>,
    levels: BTreeMap<ServedBy, u64>,
    unanswered: BTreeMap<State, u64>,
    provisional: u64,
}

impl Summary {
    pub fn add(&mut self, outcome: &Outcome<Verdict>) {
        self.rows += 1;
        self.provisional += u64::from(outcome.provisional);
        match outcome.result.as_ref().zip(outcome.served_by) {
            Some((verdict, level)) => {
                *self.actions.entry(verdict.action).or_default() += 1;
                *self.levels.entry(level).or_default() += 1;
            }
            None => *self.unanswered.entry(outcome.state).or_default() += 1,
        }
    }

    pub fn has_unknown(&self) -> bool {
        self.unanswered.contains_key(&State::Unknown)
    }

    pub fn print(&self) {
        let actions = listed(&self.actions).chain(listed(&self.unanswered)).collect::<Vec<_>>().join(", ");
        note(&format!("{}{}{actions}", count(self.rows, "row"), if self.rows == 0 { "" } else { ": " }));
        if !self.levels.is_empty() {
            let provisional =
                (self.provisional > 0).then(|| format!(" ({} provisional)", HumanCount(self.provisional)));
            note(&format!(
                "served by: {}{}",
                listed(&self.levels).collect::<Vec<_>>().join(", "),
                provisional.unwrap_or_default()
            ));
        }
    }
}

fn listed(counts: &BTreeMap<impl Display, u64>) -> impl Iterator<Item = String> {
    counts.iter().map(|(name, count)| format!("{} {name}", HumanCount(*count)))
}
