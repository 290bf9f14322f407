//! Ascending buckets are stored as the gaps between them, which make short varints.

use super::ngrams::BUCKETS;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use std::collections::BTreeMap;

pub(super) fn between(buckets: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut next = 0;
    buckets.map(|bucket| bucket - std::mem::replace(&mut next, bucket + 1)).collect()
}

/// `None` if the gaps run past the last bucket.
pub(super) fn buckets(mut gaps: Vec<u32>) -> Option<Vec<u32>> {
    let mut next = 0;
    for gap in &mut gaps {
        *gap = gap.checked_add(next).filter(|bucket| (*bucket as usize) < BUCKETS)?;
        next = *gap + 1;
    }
    Some(gaps)
}

/// With [`deserialize`], stores a table by bucket for `#[serde(with)]`.
pub(super) fn serialize<T: Serialize, S: Serializer>(
    table: &FxHashMap<u32, T>,
    to: S,
) -> Result<S::Ok, S::Error> {
    let sorted: BTreeMap<_, _> = table.iter().collect();
    (between(sorted.keys().map(|bucket| **bucket)), Vec::from_iter(sorted.values())).serialize(to)
}

pub(super) fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    from: D,
) -> Result<FxHashMap<u32, T>, D::Error> {
    let (gaps, values): (_, Vec<T>) = Deserialize::deserialize(from)?;
    let buckets = buckets(gaps).ok_or_else(|| D::Error::custom("no such bucket"))?;
    Ok(buckets.into_iter().zip(values).collect())
}
