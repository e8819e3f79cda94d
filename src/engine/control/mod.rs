//! What can be changed about a queue while it runs.

mod heads;
mod pauses;
mod retention;
mod settings;

pub(super) use self::heads::{guest_records, head_record, read_heads};
pub use self::pauses::{PauseInfo, Scope};
pub(super) use self::pauses::{is_pause_in_force, paused_among, paused_groups_after, paused_jobs};
pub(super) use self::retention::Trims;
pub(super) use self::settings::{configured_groups_after, read_exceptions};
