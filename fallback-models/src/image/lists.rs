//! Finds a picture among known ones.

use super::{ImageHash, Picture, pdq};

/// Lists of the hashes of known pictures.
pub struct HashLists(Vec<Vec<ImageHash>>);

impl HashLists {
    /// Each list is known by its index from here on.
    pub fn new(lists: Vec<Vec<ImageHash>>) -> Self {
        Self(lists)
    }

    /// The first list that applies and has a hash within 31 bits of the picture, or of its flips and quarter turns.
    pub fn matched_by(&self, picture: &Picture, applies: impl Fn(usize) -> bool) -> Option<usize> {
        let mut lists = self.0.iter().enumerate().filter(|(index, _)| applies(*index)).peekable();
        // With no list to search, the hashing is saved.
        lists.peek()?;
        let hashes = pdq::hashes_in_every_orientation(&picture.pixels);
        let matches = |listed: &ImageHash| hashes.iter().any(|hash| hash.is_near(listed));
        lists.find(|(_, list)| list.iter().any(matches)).map(|(index, _)| index)
    }
}
