//! What a node tells its user when there is no call to reject.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

/// Where a node's warnings go.
pub type Warn = Arc<dyn Fn(String) + Send + Sync>;

pub struct Warnings {
    sink: Warn,
    given: Mutex<HashSet<&'static str>>,
}

impl Warnings {
    pub fn new(sink: Warn) -> Self {
        Self { sink, given: Mutex::default() }
    }

    pub fn always(&self, message: String) {
        (self.sink)(message);
    }

    /// For a likely mistake, which a program would otherwise be told of at every call.
    pub fn once(&self, mistake: &'static str, message: impl FnOnce() -> String) {
        if self.given.lock().insert(mistake) {
            self.always(message());
        }
    }
}
