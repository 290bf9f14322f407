//! What a provider's answer means. The policy comes after the cache, so a new one costs no call.

use crate::{
    Input,
    handler::{caught, read_output, to_json},
    task::Output,
};
use backstop_job::{Answer, Failure, Json, Policy, ServedBy};
use serde_json::Value;
use std::sync::Arc;

type Apply = dyn Fn(&Json, &Policy) -> Result<Json, Failure> + Send + Sync;
type Compare = dyn Fn([&Json; 2]) -> Result<bool, Failure> + Send + Sync;

/// One job type's ways to read answers.
#[derive(Clone, Default)]
pub(crate) struct Judges {
    policy: Option<Arc<Apply>>,
    agreement: Option<Arc<Compare>>,
}

impl Judges {
    pub fn set_policy<I: Input>(
        &mut self,
        apply: impl Fn(Output<I>, &Policy) -> Result<Output<I>, Failure> + Send + Sync + 'static,
    ) {
        self.policy =
            Some(Arc::new(move |json, policy| caught(|| to_json(&apply(read_output::<I>(json)?, policy)?))));
    }

    pub fn set_agreement<I: Input>(
        &mut self,
        agree: impl Fn(&Output<I>, &Output<I>) -> bool + Send + Sync + 'static,
    ) {
        self.agreement =
            Some(Arc::new(move |[a, b]| caught(|| Ok(agree(&read_output::<I>(a)?, &read_output::<I>(b)?)))));
    }

    /// A person's decision is not subject to it.
    pub fn judge(&self, answer: Answer, policy: &Policy) -> Result<Answer, Failure> {
        match self.policy.as_ref().filter(|_| !policy.is_empty() && answer.by != ServedBy::Human) {
            Some(apply) => Ok(Answer { result: apply(&answer.result, policy)?, ..answer }),
            None => Ok(answer),
        }
    }

    pub fn agree(&self, answers: [Answer; 2], policy: &Policy) -> bool {
        let value = |answer: &Answer| serde_json::from_str::<Value>(answer.result.get()).ok();
        match (answers.map(|answer| self.judge(answer, policy)), &self.agreement) {
            ([Ok(a), Ok(b)], Some(agree)) => agree([&a.result, &b.result]).unwrap_or(false),
            ([Ok(a), Ok(b)], None) => value(&a) == value(&b),
            ([a, b], _) => a.is_err() && b.is_err(),
        }
    }
}
