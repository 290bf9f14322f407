//! Judges of pictures: [`HashLists`] of known ones and, behind the `transformer` feature, a classifier.
//!
//! Start at [`Picture::decode`].

#[cfg(feature = "transformer")]
mod classifier;
mod decode;
mod hash;
mod lists;
mod pdq;
mod picture;

#[cfg(feature = "transformer")]
pub use classifier::Classifier;
pub use hash::ImageHash;
pub use lists::HashLists;
pub use picture::Picture;
