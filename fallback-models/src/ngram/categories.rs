//! The miss bound for each category, so that a rare and grave one cannot hide in the average.

use super::{
    Bound,
    bound::most_missed,
    judge::{HeldOut, Judge},
};
use std::collections::BTreeMap;

/// A category with fewer texts counts only towards its script's bound. From here on it may miss as many as
/// still prove the bound, and none while it is too small for any proof.
const MIN_TEXTS: usize = 30;

/// Allows less until each category keeps the bound: in each script, and then in all together.
pub(super) fn tighten(judges: &mut BTreeMap<String, Judge>, held_out: &[HeldOut], bound: Bound) {
    for is_by_script in [true, false] {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for HeldOut { sample, logit } in held_out {
            let script = sample.features.script();
            for category in &sample.categories {
                let group = groups.entry((category, is_by_script.then_some(script))).or_default();
                group.extend(logit.map(|logit| (script, logit)));
            }
        }
        for texts in groups.into_values().filter(|texts| texts.len() >= MIN_TEXTS) {
            let tolerated = most_missed(bound, texts.len()).unwrap_or(0);
            miss_at_most(tolerated, texts, judges);
        }
    }
}

fn miss_at_most(tolerated: usize, mut texts: Vec<(&str, f32)>, judges: &mut BTreeMap<String, Judge>) {
    texts.retain(|(script, logit)| *logit < judges[*script].thresholds.allow_below);
    texts.sort_by(|a, b| a.1.total_cmp(&b.1));
    for (script, logit) in texts.into_iter().skip(tolerated) {
        let thresholds = &mut judges.get_mut(script).expect("a judge scored it").thresholds;
        thresholds.allow_below = thresholds.allow_below.min(logit);
    }
}
