//! Level 2: the models that may answer in an outage, and the fleet's word on which of them are within their bound.
//!
//! Every pool writes down a sample of the primary's verdicts (`scribe.rs`). One pool scores the models against them
//! and trains new versions (`teacher.rs`, `trainer.rs`). Every pool follows the book that it keeps (`follow.rs`).

#[cfg(feature = "transformer")]
mod classifier;
mod follow;
mod lesson;
mod named;
mod sample;
mod scribe;
mod teacher;
mod trainer;

use crate::{Action, Moderate, Verdict, heavy::Heavy};
use arc_swap::ArcSwap;
use backstop_fallback_models::{Features, NgramModel};
use backstop_guards::Guess;
use backstop_job::{Digest, LocalModelSettings, Policy, QueueSettings, Result};
use backstop_ledger::{ModelBook, Role};
use backstop_worker::Task;
use named::Named;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

pub(crate) struct Level2 {
    named: Named,
    terms: ArcSwap<Terms>,
    heard: ArcSwap<Heard>,
    inbox: scribe::Inbox,
}

/// What the models are held to, under one version of the settings.
#[derive(Default)]
struct Terms {
    settings: LocalModelSettings,
    policy: Policy,
    /// The providers whose verdicts the bound is about.
    standard: Vec<Digest>,
    /// Names all of that; and the same, were the models let to allow.
    bases: [Digest; 2],
}

/// The fleet's book as last read, with its current version's model.
#[derive(Default)]
struct Heard {
    book: ModelBook,
    learned: Option<Arc<NgramModel>>,
}

/// What level 2 makes of content that it could not decide, for a reviewer.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Hint {
    /// The likelier verdict.
    pub leans: Action,
    /// Roughly, the chance that it should be blocked.
    pub chance: f32,
}

impl Level2 {
    pub fn new(queue: &QueueSettings) -> Result<Arc<Self>> {
        let (terms, heard, inbox) = Default::default();
        Ok(Arc::new(Self { named: Named::new(queue)?, terms, heard, inbox }))
    }

    pub fn heavy_models(&self) -> impl Iterator<Item = Arc<dyn Heavy>> {
        self.named.heavy().map(|(_, model)| Arc::clone(model))
    }

    pub fn answer(&self, Task { job, abstained_at, .. }: &Task<Moderate>) -> Option<Verdict> {
        let (terms, heard) = (self.terms.load_full(), self.heard.load_full());
        let text = || match heard.book.text_model(terms.basis()) {
            Some(Role::Starter) => self.named.on_text(job, &terms),
            // The bound is for one try. A second version would decide just the hard cases that the first left.
            Some(_) if abstained_at.is_some_and(|at| heard.book.was_replaced_after(at)) => Guess::Abstain,
            Some(_) => heard.guess(&Features::of(&job.text), &terms).unwrap_or(Guess::Abstain),
            None => Guess::Abstain,
        };
        let sees = heard.book.serves(Role::Images, terms.basis());
        let guess = match job
            .image
            .as_ref()
            .map(|_| if sees { self.named.on_image(job, &terms) } else { Guess::Abstain })
        {
            None => text(),
            Some(picture) if picture == Guess::Block || job.text.trim().is_empty() => picture,
            // Either part can block the whole, but only both can allow it.
            Some(picture) => Some(text()).filter(|text| *text == Guess::Block || *text == picture)?,
        };
        match guess {
            Guess::Allow => Some(Action::Allow.into()),
            Guess::Block => Some(Action::Block.into()),
            Guess::Abstain => None,
        }
    }

    /// A model that has stood down still gives one: a person weighs it.
    pub fn hint(&self, job: &Moderate) -> Option<Hint> {
        let learned =
            self.heard.load().learned.as_ref().and_then(|model| model.chance(&Features::of(&job.text)));
        let text = learned.or_else(|| self.named.chance_of_text(job)).filter(|_| !job.text.trim().is_empty());
        let chance = match job.image.as_ref().map(|_| self.named.chance_of_image(job)) {
            None => text?,
            Some(Some(picture)) => picture.max(text.unwrap_or(0.0)),
            // A clean text says nothing of a picture that no model has seen.
            Some(None) => text.filter(|chance| *chance > 0.5)?,
        };
        let leans = if chance > 0.5 { Action::Block } else { Action::Allow };
        Some(Hint { leans, chance: (100.0 * chance).round() / 100.0 })
    }
}

impl Terms {
    fn new(QueueSettings { local_model, policy, .. }: &QueueSettings, standard: Vec<Digest>) -> Self {
        let LocalModelSettings { missed, wrong_blocks, certainty, .. } = local_model;
        let basis = |allows: bool| {
            let parts = (&standard, policy, missed, wrong_blocks, certainty, allows);
            Digest::of(&[&serde_json::to_vec(&parts).expect("settings are plain JSON")])
        };
        Self {
            bases: [local_model.allows, true].map(basis),
            settings: local_model.clone(),
            policy: policy.clone(),
            standard,
        }
    }

    fn basis(&self) -> Digest {
        self.bases[0]
    }

    fn permitted(&self, guess: Guess) -> Guess {
        if guess == Guess::Allow && !self.settings.allows { Guess::Abstain } else { guess }
    }
}

impl Heard {
    fn guess(&self, features: &Features, terms: &Terms) -> Option<Guess> {
        Some(terms.permitted(self.learned.as_ref()?.guess(features)))
    }
}
