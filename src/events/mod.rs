//! The consumers of transitions: a job's observers, the lifecycle stream and its webhook, the metrics, and other nodes.

pub mod activity;
mod filter;
mod metrics;
mod observer;
mod observers;
mod options;
mod outbox;
mod signals;
mod stream;
mod webhook;

pub use crate::job::Event;
pub use filter::Filter;
pub use metrics::{Consumer, Gauges, Metrics, Totals};
pub use observer::{Sink, Update};
pub use observers::{ObserverId, Observers, Reading, Start};
pub use options::{EventOptions, WebhookOptions};
pub use outbox::{Outbox, Parcel};
pub use signals::{Origin, Signal};
pub use stream::{Stream, Watch};
pub use webhook::Webhook;

/// A callback through which a node reports a problem that has no caller to be returned to.
pub type Warn = std::sync::Arc<dyn Fn(String) + Send + Sync>;
