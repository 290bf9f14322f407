//! A network's weights by bucket. Looking them up is most of a guess, so it takes no hash and no branch.

use super::{gaps, ngrams::BUCKETS};
use serde::{Deserialize, Serialize};

type Weights = [i16; 4];
/// The gaps between the buckets that have weights, and those weights.
type Stored = (Vec<u32>, Vec<Weights>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub(super) struct Table {
    /// For each 32 buckets: a bit for those that have weights, and where the first one's are.
    index: Vec<(u32, u32)>,
    /// In order of bucket, after one of zeros.
    weights: Vec<Weights>,
}

impl Table {
    /// `buckets` are ascending, and each has its weights.
    pub fn new(buckets: &[u32], weights: impl IntoIterator<Item = Weights>) -> Self {
        let mut index = vec![(0, 0); BUCKETS / 32];
        for (place, bucket) in buckets.iter().enumerate().rev() {
            let (bits, first) = &mut index[*bucket as usize / 32];
            (*bits, *first) = (*bits | 1 << (bucket % 32), place as u32 + 1);
        }
        Self { index, weights: [[0; 4]].into_iter().chain(weights).collect() }
    }

    /// Whether a bucket has weights, and those or zeros.
    pub fn get(&self, bucket: u32) -> (bool, Weights) {
        let ((bits, first), bit) = (self.index[bucket as usize / 32], 1 << (bucket % 32));
        let (is_known, place) = (bits & bit != 0, first + (bits & (bit - 1)).count_ones());
        (is_known, self.weights[std::hint::select_unpredictable(is_known, place, 0) as usize])
    }
}

impl From<Table> for Stored {
    fn from(table: Table) -> Self {
        (gaps::between((0..BUCKETS as u32).filter(|bucket| table.get(*bucket).0)), table.weights[1..].into())
    }
}

impl TryFrom<Stored> for Table {
    type Error = &'static str;

    fn try_from((gaps, weights): Stored) -> Result<Self, Self::Error> {
        let buckets = gaps::buckets(gaps).filter(|buckets| buckets.len() == weights.len());
        Ok(Self::new(&buckets.ok_or("the buckets do not fit the weights")?, weights))
    }
}
