//! What a classifier's outputs are called.

use candle_core::bail;
use std::collections::BTreeMap;

pub(crate) fn labels(names: &BTreeMap<usize, String>, outputs: usize) -> candle_core::Result<Vec<String>> {
    if names.is_empty() {
        return Ok((0..outputs).map(|index| format!("LABEL_{index}")).collect());
    } else if !names.keys().copied().eq(0..outputs) {
        bail!("it has {outputs} outputs, numbered from 0, but id2label names {:?}", names.keys())
    }
    Ok(names.values().cloned().collect())
}
