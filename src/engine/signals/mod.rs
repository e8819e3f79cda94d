//! Telling workers, observers and other nodes what has happened, and hearing the same from them.

mod announce;
mod inbox;

pub use announce::Author;
