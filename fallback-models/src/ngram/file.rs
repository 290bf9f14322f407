//! The model file: a magic string, the format, the scripts, the thresholds and the weights in
//! little-endian order, and a BLAKE3 hash of all that.

use super::{
    Linear, NgramModel,
    features::BUCKETS,
    scripts::{MAX_SCRIPTS, Scripts},
    thresholds::Thresholds,
};
use backstop_job::{Error, Result};
use std::{fs::File, io::Read, path::Path};

const MAGIC: &[u8; 15] = b"backstop ngrams";
const FORMAT: u8 = 1;
const SIZE: usize = MAGIC.len() + 1 + 4 * (MAX_SCRIPTS + 4 + BUCKETS) + blake3::OUT_LEN;

impl NgramModel {
    /// The model as a file holds it. It has hashed weights, and none of the training text.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Thresholds { allow_below, block_above, min_familiarity } = self.thresholds;
        let head = [allow_below, block_above, min_familiarity, self.linear.bias];
        let mut bytes = [&MAGIC[..], &[FORMAT]].concat();
        bytes.extend(self.scripts.0.iter().flat_map(|tag| tag.to_le_bytes()));
        bytes.extend(head.iter().chain(&self.linear.weights).flat_map(|number| number.to_le_bytes()));
        bytes.extend(*blake3::hash(&bytes).as_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let invalid = |problem: String| Err(Error::Invalid(problem));
        match bytes.strip_prefix(MAGIC).and_then(<[u8]>::first) {
            None => return invalid("it is not a model from `backstop model train`".into()),
            Some(&FORMAT) => {}
            Some(other) => {
                return invalid(format!("the model is in format {other}; this Backstop reads {FORMAT}"));
            }
        }
        let Some((body, _)) = bytes
            .split_last_chunk()
            .filter(|(body, hash)| bytes.len() == SIZE && blake3::hash(body) == **hash)
        else {
            return invalid("the model is damaged or cut short".into());
        };
        let (tags, numbers) = body[MAGIC.len() + 1..].as_chunks().0.split_at(MAX_SCRIPTS);
        let scripts = Scripts(std::array::from_fn(|index| u32::from_le_bytes(tags[index])));
        let mut head: Vec<_> = numbers.iter().copied().map(f32::from_le_bytes).collect();
        let weights = head.split_off(4);
        let thresholds = Thresholds { allow_below: head[0], block_above: head[1], min_familiarity: head[2] };
        Ok(Self { linear: Linear { weights, bias: head[3] }, thresholds, scripts })
    }

    /// Reads a model file.
    pub fn open(path: &Path) -> Result<Self> {
        let invalid = |error: &dyn std::error::Error| Error::Invalid(format!("{}: {error}", path.display()));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(SIZE as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| invalid(&error))?;
        Self::from_bytes(&bytes).map_err(|error| invalid(&error))
    }
}
