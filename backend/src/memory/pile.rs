use crate::{
    Pile, Piled,
    store::{PAGE_BYTES, PAGE_VALUES},
};
use backstop_job::{Digest, Timestamp};
use bytes::Bytes;
use std::collections::{BTreeMap, HashMap};

/// What a value costs beyond its bytes. Redis's script charges the same.
const OVERHEAD: u64 = 200;

#[derive(Default)]
pub(super) struct MemoryPile {
    values: HashMap<Digest, (u64, Bytes)>,
    places: BTreeMap<u64, Digest>,
    top: u64,
    bytes: u64,
}

impl MemoryPile {
    pub fn get(&self, keys: &[Digest]) -> Vec<Option<Bytes>> {
        keys.iter().map(|key| self.values.get(key).map(|(_, value)| value.clone())).collect()
    }

    pub fn put(&mut self, values: &[(Digest, Bytes)], pile: Pile, now: Timestamp) {
        for (key, value) in values {
            self.remove(key);
            if !value.is_empty() {
                self.top = self.top.max(1000 * now.0) + 1;
                self.bytes += value.len() as u64 + OVERHEAD;
                self.places.insert(self.top, *key);
                self.values.insert(*key, (self.top, value.clone()));
            }
        }
        while let Some((place, &key)) = self.places.first_key_value()
            && (self.bytes > pile.budget || now.since(Timestamp(place / 1000)) > pile.max_age)
        {
            self.remove(&key);
        }
    }

    pub fn page(&self, after: u64) -> Vec<Piled> {
        let mut bytes = 0;
        (self.places.range(after + 1..).take(PAGE_VALUES))
            .map(|(place, key)| Piled { place: *place, key: *key, value: self.values[key].1.clone() })
            .take_while(|piled| {
                bytes += piled.value.len();
                bytes - piled.value.len() <= PAGE_BYTES
            })
            .collect()
    }

    fn remove(&mut self, key: &Digest) {
        if let Some((place, value)) = self.values.remove(key) {
            self.places.remove(&place);
            self.bytes -= value.len() as u64 + OVERHEAD;
        }
    }
}
