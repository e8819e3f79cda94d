//! The core of Conveyor, a job queue for Node.js. `docs/architecture.md` is the map.
//!
//! Imports point one way: `node` → `cli` → `http` → `api` → `worker` → `engine` → `events` → `store` → `job`.

pub mod access;
pub mod api;
pub mod cli;
pub mod clock;
pub mod config;
pub mod engine;
mod error;
pub mod events;
pub mod http;
mod import;
pub mod input;
pub mod job;
#[cfg(feature = "node")]
pub mod node;
mod state;
pub mod store;
mod task;
mod trust;
pub mod worker;

pub use error::{Error, Result};

/// A list that usually has one item, and needs no heap allocation in that case.
pub type Few<T> = smallvec::SmallVec<[T; 1]>;
