//! The user's texts: a part that warms the model and the cache, and a part that is the traffic.

use crate::labels::{Labels, made_up};
use backstop_job::{Digest, Error, Result};
use backstop_moderation::Moderate;
use backstop_producer::{Enqueue, Producer};
use std::collections::HashMap;

/// A model gains little from more.
const MOST_TO_WARM: usize = 20_000;
/// Stands between a text and the number of its repeat.
const REPEAT_MARK: &str = " \u{2063}";

/// One text. It has no image, so a drill has no URL to fetch.
#[derive(Debug, Clone, Default)]
pub struct SampleRow {
    /// The text.
    pub text: String,
    /// Its customer.
    pub tenant: Option<String>,
    /// Its end user.
    pub subject: Option<String>,
    /// The simulated provider's score for it. Over 0.5 flags it.
    pub score: f64,
}

/// The rows of a drill, shuffled in the same way each time.
pub struct Sample {
    rows: Vec<SampleRow>,
    scores: HashMap<Digest, f64>,
    pub(crate) labels: Labels,
}

impl Sample {
    /// The most rows that are of use.
    pub const MAX_ROWS: usize = 100_000;

    /// `column` says where the rows' scores are from. With none, scores are made up.
    pub fn new(mut rows: Vec<SampleRow>, column: Option<String>) -> Result<Self> {
        if rows.is_empty() {
            return Err(Error::Invalid("the sample has no row that can be used".into()));
        }
        let labels = column.map(|column| Labels::Column { column }).unwrap_or_else(|| {
            let (flagged, words) = made_up(rows.iter().map(|row| row.text.as_str()));
            rows.iter_mut().zip(flagged).for_each(|(row, flag)| row.score = f64::from(flag));
            Labels::Words { words }
        });
        // A provider gives one text one verdict, so its first label holds.
        let scores = rows.iter().rev().map(|row| (Digest::of(&[row.text.as_bytes()]), row.score)).collect();
        // A sorted file would teach the model one kind of text and try it on another.
        fastrand::Rng::with_seed(1).shuffle(&mut rows);
        Ok(Self { rows, scores, labels })
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(crate) fn flagged_share(&self) -> f64 {
        self.rows.iter().filter(|row| self.flags(&row.text)).count() as f64 / self.len() as f64
    }

    pub(crate) fn score(&self, text: &str) -> Option<f64> {
        let of = |text: &str| self.scores.get(&Digest::of(&[text.as_bytes()])).copied();
        of(text).or_else(|| of(text.rsplit_once(REPEAT_MARK)?.0))
    }

    pub(crate) fn flags(&self, text: &str) -> bool {
        self.score(text).is_some_and(|score| score > 0.5)
    }

    pub(crate) fn warm_rows(&self) -> &[SampleRow] {
        &self.rows[..(self.len() * 3 / 4).min(MOST_TO_WARM)]
    }

    /// The job with this number, and whether it repeats a row. A repeat is marked, or the cache would answer it.
    pub(crate) fn traffic(&self, number: usize) -> (SampleRow, bool) {
        let rows = &self.rows[self.warm_rows().len()..];
        let (row, round) = (&rows[number % rows.len()], number / rows.len());
        (if round == 0 { row.clone() } else { row.repeated(round) }, round > 0)
    }
}

impl SampleRow {
    pub(crate) fn repeated(&self, round: usize) -> Self {
        Self { text: format!("{}{REPEAT_MARK}{round}", self.text), ..self.clone() }
    }

    pub(crate) fn job(&self, producer: &Producer, queue: &str, key: String) -> Enqueue<Moderate> {
        let job = producer.enqueue(Moderate::text(&self.text)).queue(queue).key(key);
        self.subject.iter().fold(self.tenant.iter().fold(job, Enqueue::tenant), Enqueue::subject)
    }
}

#[test]
fn traffic_is_new_to_the_model_and_the_cache_and_a_repeat_keeps_its_label() {
    let row = |number: u8| SampleRow {
        text: format!("text {number}"),
        score: f64::from(number) / 10.0,
        ..Default::default()
    };
    let sample = Sample::new((0..8).map(row).collect(), Some("label".into())).unwrap();
    let traffic = Vec::from_iter((0..6).map(|number| sample.traffic(number)));
    let texts = sample.warm_rows().iter().chain(traffic.iter().map(|(row, _)| row)).map(|row| &row.text);
    assert_eq!(std::collections::BTreeSet::from_iter(texts).len(), 12);
    assert_eq!(traffic.iter().filter(|(_, is_repeat)| *is_repeat).count(), 4);
    assert!(traffic.iter().all(|(row, _)| sample.score(&row.text) == Some(row.score)));
}
