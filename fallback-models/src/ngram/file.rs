//! The model file: a magic string, the format, the model in Postcard, and a BLAKE3 hash of all that.

use super::NgramModel;
use backstop_job::{Error, Result};
use std::{fs::File, io::Read, path::Path};

const MAGIC: &[u8; 15] = b"backstop ngrams";
const FORMAT: u8 = 1;
/// More than any model takes.
const MAX_SIZE: u64 = 16 << 20;

impl NgramModel {
    /// The model as a file holds it. It has hashed weights, and none of the training text.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = postcard::to_allocvec(&(MAGIC, FORMAT, self.bound, &self.judges))
            .expect("a vector takes any length");
        bytes.extend(*blake3::hash(&bytes).as_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let problem = match bytes.strip_prefix(MAGIC).and_then(<[u8]>::first) {
            None => "it is not a model from `backstop model train`".into(),
            Some(&FORMAT) => match Self::decode(bytes) {
                Some(model) => return Ok(model),
                None => "the model is damaged or cut short".into(),
            },
            Some(other) => format!("the model is in format {other}; this Backstop reads {FORMAT}"),
        };
        Err(Error::Invalid(problem))
    }

    /// Reads a model file.
    pub fn open(path: &Path) -> Result<Self> {
        let invalid = |error: &dyn std::error::Error| Error::Invalid(format!("{}: {error}", path.display()));
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_SIZE).read_to_end(&mut bytes))
            .map_err(|error| invalid(&error))?;
        Self::from_bytes(&bytes).map_err(|error| invalid(&error))
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (hashed, _) = bytes.split_last_chunk().filter(|(hashed, hash)| blake3::hash(hashed) == **hash)?;
        let (bound, judges) = postcard::from_bytes(hashed.get(MAGIC.len() + 1..)?).ok()?;
        Some(Self { judges, bound })
    }
}
