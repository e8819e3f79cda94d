//! Which parts of the `deduplication` option go together, and what they ask of an add.

use super::JobOptions;
use super::options::Deduplication;
use crate::clock::Ms;
use crate::{Error, Result};

impl Deduplication {
    pub fn replaces(&self) -> bool {
        self.replace == Some(true) || self.debounce.is_some()
    }

    pub(super) fn check_replacing(&self, opts: &JobOptions) -> Result<()> {
        let refuse = |fault: &str| Err(Error::Type(format!("Invalid deduplication: {fault}")));
        match (self.debounce, self.max_wait) {
            (None, Some(_)) => refuse("maxWait needs debounce"),
            (Some(_), _) if self.replace == Some(false) => {
                refuse("debounce always replaces, so replace cannot be false")
            }
            (Some(debounce), Some(most)) if most.0 < debounce.0 => {
                Err(Error::Range("Invalid deduplication.maxWait: it must not be less than debounce".into()))
            }
            _ if self.window.is_some() && (self.replaces() || self.ttl.is_some()) => {
                refuse("window cannot go with ttl, replace or debounce")
            }
            _ if self.window.is_none() && [self.window_only, self.extend].contains(&Some(true)) => {
                refuse("windowOnly and extend need a window")
            }
            _ if self.supersede == Some(true) && (self.replaces() || self.ttl.is_some()) => {
                refuse("supersede cannot go with ttl, replace or debounce")
            }
            _ if self.replaces() && (self.ttl.is_some() || opts.repeat.is_some()) => {
                refuse("replace and debounce cannot go with ttl or repeat")
            }
            _ => Ok(()),
        }
    }
}

impl JobOptions {
    pub fn replaces(&self) -> bool {
        self.deduplication.as_ref().is_some_and(Deduplication::replaces)
    }

    pub fn key_window(&self) -> Option<Ms> {
        Some(self.deduplication.as_ref()?.window?.0)
    }

    fn has_flag(&self, flag: fn(&Deduplication) -> Option<bool>) -> bool {
        self.deduplication.as_ref().and_then(flag) == Some(true)
    }

    /// Whether the job's key is free once its window is over, even if the job has not ended.
    pub fn holds_key_only_in_window(&self) -> bool {
        self.has_flag(|dedup| dedup.window_only)
    }

    pub fn extends_window(&self) -> bool {
        self.has_flag(|dedup| dedup.extend)
    }

    pub fn supersedes(&self) -> bool {
        self.has_flag(|dedup| dedup.supersede)
    }

    /// Whether an add must look at the key's window or its holder, and cannot leave duplicates to the store.
    pub fn reads_key(&self) -> bool {
        self.key_window().is_some() || self.supersedes()
    }

    /// Refuses `replace`, `debounce`, `window` and `supersede`, for the ways of adding a job that can only insert it. `way` names the
    /// way in the error message.
    pub fn require_plain_insert(&self, way: &str) -> Result<()> {
        let options = match (self.replaces(), self.key_window()) {
            (true, _) => "replace and debounce",
            (false, Some(_)) => "window",
            (false, None) if self.supersedes() => "supersede",
            (false, None) => return Ok(()),
        };
        Err(Error::Type(format!("Invalid deduplication: {options} cannot be used {way}")))
    }
}
