//! When to train, and making a version. Scoring goes on meanwhile.

use super::{
    Terms,
    sample::{Sample, Studied},
};
use backstop_fallback_models::{Example, NgramModel, Pains};
use backstop_guards::{Bound, Counts, Scorecard};
use backstop_job::{Digest, Result, Timestamp};
use backstop_ledger::{Ledger, ModelBook, ModelVersion, Shared, Taught};
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};
use tokio::{
    task::{JoinHandle, spawn_blocking},
    time::{sleep, timeout},
};

/// Fewer could not show that a model keeps any bound.
const LEAST_TO_TRAIN: usize = 300;
/// It trains each time that the evidence has grown by this share, which bounds all the work at a few times the last.
const GROWTH: f64 = 0.15;
/// Once the sample is full, it trains this often, if this share of the sample is new.
const ROUTINE: (Duration, f64) = (Duration::from_secs(3600), 0.02);

/// Past a first stretch, it trains for one part in this many of the time, so that a busy worker keeps its cores for jobs.
const DUTY: u32 = 20;
const FIRST_STRETCH: Duration = Duration::from_secs(3);

/// A version and its file, unless it could decide nothing within the bound.
type Trained = Option<(ModelVersion, Vec<u8>)>;

#[derive(Default)]
pub(super) struct Trainer {
    last: Option<Training>,
    under_way: Option<JoinHandle<Trained>>,
    /// Whether lessons have come since it last looked whether one is due.
    has_news: bool,
    /// When its trainings so far will have been made up for by rest.
    rested_at: Timestamp,
}

#[derive(Clone, Copy)]
struct Training {
    occasion: Occasion,
    /// How many lessons set its bound.
    tests: usize,
    began: Timestamp,
}

/// A training is void if any of these has changed: the basis, where trust begins, and the count of forgets.
type Occasion = (Option<Digest>, u64, u64);

fn occasion(book: &ModelBook) -> Occasion {
    (book.basis, book.trusted_from, book.forgets)
}

impl Trainer {
    pub fn start_if_due(
        &mut self,
        sample: &Sample,
        just_read: usize,
        (book, has_model): (&ModelBook, bool),
        terms: Arc<Terms>,
        now: Timestamp,
    ) {
        self.has_news |= just_read > 0;
        if self.under_way.is_some() {
            return;
        } else if !terms.settings.learn || book.pinned.is_some() {
            self.last = None;
            return;
        }
        let (occasion, trusted_from) = (occasion(book), book.trusted_from);
        self.has_news |= self.last.take_if(|last| last.occasion != occasion).is_some() || self.last.is_none();
        let last = self.last.get_or_insert_with(|| {
            let current = book.current().filter(|_| has_model && !book.wants_version);
            let (tests, began) =
                current.map(|version| (version.overall().texts as usize, version.at)).unwrap_or_default();
            Training { occasion, tests, began }
        });
        // A fleet with no model to go on does not wait.
        let is_resting = last.tests > 0 && self.rested_at.since(now) > DUTY * FIRST_STRETCH;
        if is_resting || !std::mem::take(&mut self.has_news) {
            return;
        }
        let tests =
            sample.lessons().filter(|lesson| lesson.is_test(&terms) && lesson.place >= trusted_from).count();
        let new = sample.lessons().rev().take_while(|lesson| lesson.at > last.began).count();
        let is_routine =
            now.since(last.began) >= ROUTINE.0 && new as f64 >= ROUTINE.1 * book.sample.lessons as f64;
        if tests >= LEAST_TO_TRAIN && (tests as f64 >= (1.0 + GROWTH) * last.tests as f64 || is_routine) {
            // While verdicts pour in, a version is soon out of date, and the next should not be kept waiting.
            let pains =
                if just_read as f64 > GROWTH / 4.0 * tests as f64 { Pains::Least } else { Pains::Usual };
            let lessons = Vec::from_iter(sample.lessons().cloned());
            self.under_way = Some(spawn_blocking(move || train(&lessons, &terms, trusted_from, pains, now)));
            *last = Training { occasion, tests, began: now };
        }
    }

    pub async fn rest(&mut self, time: Duration, ledger: &Ledger, book: &Shared<ModelBook>) -> Result<()> {
        let Some((training, last)) = self.under_way.as_mut().zip(self.last) else {
            sleep(time).await;
            return Ok(());
        };
        let Ok(trained) = timeout(time, training).await else { return Ok(()) };
        self.under_way = None;
        self.rested_at = self.rested_at.max(last.began) + DUTY * ledger.now().since(last.began);
        let Some((version, file)) = trained.ok().flatten() else { return Ok(()) };
        let version = ModelVersion { at: ledger.now(), ..version };
        ledger.put_model(&version, file.into()).await.inspect_err(|_| self.last = None)?;
        let publish = |book: &mut ModelBook| {
            (occasion(book) == last.occasion && book.pinned.is_none()).then(|| book.publish(version.clone()))
        };
        let Some(pushed_out) = book.update(publish).await else {
            return ledger.drop_models(&[version]).await;
        };
        let decides = format!("{:.1}%", 100.0 * version.overall().decided_share());
        tracing::info!(queue = %ledger.queue(), verdicts = version.lessons, %decides, "a new model is trained");
        ledger.drop_models(&pushed_out).await
    }
}

/// Only lessons from `trusted_from` on set the bound.
fn train(lessons: &[Arc<Studied>], terms: &Terms, trusted_from: u64, pains: Pains, at: Timestamp) -> Trained {
    let labels: Vec<_> = lessons.iter().map(|lesson| lesson.blocked_for(terms)).collect();
    let examples = lessons.iter().zip(&labels).filter_map(|(lesson, blocked_for)| {
        Some(Example {
            features: lesson.features.as_ref()?,
            block: blocked_for.is_some(),
            categories: blocked_for.as_deref().unwrap_or_default(),
            sets_bound: lesson.is_test(terms) && lesson.place >= trusted_from,
        })
    });
    let (model, report) =
        NgramModel::train_with(&Vec::from_iter(examples), Bound::from(&terms.settings), pains).ok()?;
    let permitted = |counts: Counts| if terms.settings.allows { counts } else { counts.without_allows() };
    let held_out =
        BTreeMap::from_iter(report.groups.into_iter().map(|(group, counts)| (group, permitted(counts))));

    let mut taught = HashMap::new();
    for (source, at) in lessons.iter().filter_map(|lesson| Some((lesson.source.as_ref()?, lesson.at))) {
        let [first, last] = taught.entry(source).or_insert([at; 2]);
        (*first, *last) = (at.min(*first), at.max(*last));
    }
    let file = model.to_bytes();
    let version = ModelVersion {
        number: 0,
        at,
        // Two versions may come out the same, and each must have a file of its own to lose.
        file: Digest::of(&[&file, &at.0.to_le_bytes()]),
        basis: terms.basis(),
        lessons: lessons.len() as u64,
        taught: taught
            .into_iter()
            .map(|(source, between)| Taught { source: source.clone(), between })
            .collect(),
        held_out,
        is_trusted: false,
    };
    (version.held_out.get(Scorecard::ALL)?.decided > 0).then_some((version, file))
}
