//! Who hears of a transition: a job's observers, the lifecycle stream and its webhook, the metrics,
//! and other processes.

mod event;
mod metrics;
mod observers;
mod options;
mod outbox;
mod signals;
mod stream;
mod webhook;

pub use event::{Event, Filter};
pub use metrics::{Consumer, Metrics, Totals};
pub use observers::{ObserverId, Observers, Sink, Start, Target, Update};
pub use options::{EventOptions, WebhookOptions};
pub use outbox::{Outbox, Parcel};
pub use signals::{Origin, Signal};
pub use stream::{Stream, Watch};
pub use webhook::Webhook;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Info,
    Warn,
    Error,
}

pub type Log = std::sync::Arc<dyn Fn(Level, String) + Send + Sync>;
