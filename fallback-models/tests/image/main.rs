//! Pictures and their hashes, through the public API. Reference hashes are from Meta's own PDQ.

mod decoding;
mod drawing;
mod hashes;
mod refusals;
