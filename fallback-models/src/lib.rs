//! Judges of text that make no remote call: the operator's [`Rules`], the tiny [`NgramModel`] and,
//! behind the `transformer` feature, a BERT classifier. Pictures have their own, in [`image`].
//!
//! Nothing here knows of queues.

pub mod image;
mod ngram;
mod rules;
mod text;
#[cfg(feature = "transformer")]
pub mod transformer;

pub use ngram::{Example, Features, NgramModel, Pains, Report};
pub use rules::{RuleList, Rules};
