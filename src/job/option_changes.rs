//! Changing the options of a job that has been added.

use serde_json::{Map, Value};

use super::{Change, Job, JobOptions, Json, Moment, State};
use crate::{Error, Result, input};

/// The other options have done their work at the add, or decide which other jobs this job is bound to.
const CHANGEABLE: [&str; 8] =
    ["attempts", "backoff", "keepProgress", "lifo", "meta", "priority", "removeOnComplete", "removeOnFail"];

/// New values by option name. A null removes the option.
#[derive(Debug)]
pub struct OptionChanges(Map<String, Value>);

impl OptionChanges {
    pub fn new(changes: Map<String, Value>) -> Result<Self> {
        if let Some(name) = changes.keys().find(|name| !CHANGEABLE.contains(&name.as_str())) {
            let (name, changeable) = (input::cut(name, 80), CHANGEABLE.join(", "));
            return Err(Error::Type(format!("Invalid options: {name:?} cannot be changed; only {changeable} can")));
        }
        JobOptions::parse(Json::of(&changes).as_str()).and(Ok(Self(changes)))
    }
}

impl Job {
    pub(super) fn update_options(&mut self, OptionChanges(changes): &OptionChanges, at: Moment) -> Result<Change> {
        for (name, value) in changes {
            self.opts = self.opts.with(name, value.clone())?;
        }
        if self.state == State::Waiting && (changes.contains_key("priority") || changes.contains_key("lifo")) {
            self.position = at.next_position();
        }
        Ok(Change::Quiet)
    }
}
