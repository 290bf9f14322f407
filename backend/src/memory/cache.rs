use backstop_job::{Digest, Timestamp};
use bytes::Bytes;
use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

/// What an entry costs beyond its value. Redis's script charges the same.
const OVERHEAD: u64 = 200;

/// One queue's cache.
#[derive(Default)]
pub(super) struct Cache {
    values: HashMap<Digest, (u64, Bytes)>,
    by_age: BTreeMap<u64, (Timestamp, Digest)>,
    puts: u64,
    bytes: u64,
}

impl Cache {
    pub fn get(&self, key: &Digest) -> Option<Bytes> {
        self.values.get(key).map(|(_, value)| value.clone())
    }

    pub fn put(&mut self, key: Digest, value: Bytes, now: Timestamp) {
        self.remove(&key);
        self.puts += 1;
        self.bytes += value.len() as u64 + OVERHEAD;
        self.by_age.insert(self.puts, (now, key));
        self.values.insert(key, (self.puts, value));
    }

    pub fn trim(&mut self, max_age: Duration, budget: u64, now: Timestamp) {
        while let Some((_, &(at, key))) = self.by_age.first_key_value()
            && (self.bytes > budget || now.since(at) > max_age)
        {
            self.remove(&key);
        }
    }

    fn remove(&mut self, key: &Digest) {
        if let Some((put, value)) = self.values.remove(key) {
            self.by_age.remove(&put);
            self.bytes -= value.len() as u64 + OVERHEAD;
        }
    }
}
