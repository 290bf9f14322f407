//! The adapters. Each turns jobs into one request, and its reply into verdicts: anything less than a
//! verdict is a failure, never an allow.

mod azure;
pub(crate) mod labels;
mod llama_guard;
mod mapped;
mod openai;
mod own_server;
mod tei;
#[cfg(feature = "transformer")]
pub(crate) mod transformer;

pub(crate) use {
    azure::Azure, llama_guard::LlamaGuard, mapped::Mapped, openai::OpenAi, own_server::OwnServer, tei::Tei,
};

use crate::{Image, Moderate, Verdict};
use backstop_job::Failure;

/// A result for each job of a call, in order, or the failure of the whole call. The pool fails a batch
/// that has too few or too many.
pub type Verdicts = Result<Vec<Result<Verdict, Failure>>, Failure>;

/// A moderation vendor. Backstop puts the batching, splitting, guards and policy around it.
pub trait Provider: Send + Sync + 'static {
    /// What one call can take.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Whether it can judge this image. A job with one that it cannot goes to the next provider, or to review.
    fn takes(&self, _image: &Image) -> bool {
        false
    }

    /// Makes one call, and never a retry. A job with an image comes alone.
    fn moderate(&self, jobs: Vec<Moderate>) -> impl Future<Output = Verdicts> + Send;
}

/// What one call to a provider can take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// Whether it takes several texts, up to the `batch` in the settings.
    pub batches: bool,
    /// A longer text is split.
    pub text: TextLimit,
    /// Whether a text can go in one input with an image.
    pub text_with_image: bool,
}

/// The length of the longest text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TextLimit {
    /// In code points.
    Chars(usize),
    /// In bytes of UTF-8, which suits a limit in tokens: no token is shorter than a byte.
    Bytes(usize),
}

impl Default for Limits {
    fn default() -> Self {
        Self { batches: false, text: TextLimit::Chars(10_000), text_with_image: false }
    }
}

fn no_verdict() -> Failure {
    Failure::transient("the reply holds no verdict")
}
