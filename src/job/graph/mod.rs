//! Jobs that wait for a job without being its parent: those that name it in `dependsOn`, and those whose `job.call` found
//! its id or key taken. Each is a *dependant* of the job, and is noted in one of the job's entries. Adding a dependant
//! therefore writes the job's row, as ending the job does, so neither can miss the other.

mod dependants;
mod dependencies;

pub use self::dependants::{Dependant, Dependants, News, Notification};
pub use self::dependencies::{
    DEPENDENCIES_PER_ENTRY, Dependencies, Dependency, DependencyNews, DependencyResult, results_of,
};

use super::{Job, JobOptions};
use crate::{Error, Result};

const MOST_DEPENDENCIES: usize = 1_000_000;

impl JobOptions {
    /// Whether adding the job changes other jobs, and therefore needs a transaction.
    pub fn has_links(&self) -> bool {
        self.depends_on.is_some() || self.parent.is_some()
    }

    /// Refuses `dependsOn` and `parent`, for a way of adding a job that cannot take them.
    pub fn refuse_links(&self, way: &str) -> Result<()> {
        let option = if self.parent.is_some() { "parent" } else { "dependsOn" };
        if self.has_links() { Err(Error::Type(format!("Invalid {option}: it cannot be used {way}"))) } else { Ok(()) }
    }

    pub(super) fn check_links(&self) -> Result<()> {
        if self.depends_on.as_ref().is_some_and(|list| list.len() > MOST_DEPENDENCIES) {
            return Err(Error::Range(format!("Invalid dependsOn: it takes at most {MOST_DEPENDENCIES} jobs")));
        }
        match self.repeat.is_some() || self.replaces() || self.key_window().is_some() {
            true => self.refuse_links("with repeat, or with a deduplication's replace, debounce or window"),
            false => Ok(()),
        }
    }
}

impl Job {
    /// Whether a transaction has left work on this job's links for a later one, because there was too much of it.
    pub fn has_backlog(&self) -> bool {
        self.details.is_some() && (self.news_for_dependants().is_some() || self.unlinked_from().is_some())
    }
}
