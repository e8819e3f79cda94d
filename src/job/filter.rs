//! Filters, which select the jobs for a search or a bulk action.

use std::ops::Range;

use serde::{Deserialize, Deserializer, de};

use super::field_match::{DataMatch, MetaMatch};
use super::{Job, Json, State, Text};
use crate::clock::Ms;
use crate::input::{Name, When, given};
use crate::{Error, Result};

const MAX_TEXT_BYTES: usize = 1_000;

/// A job's state as an operator sees it. Cancelled jobs are stored in the failed state, but have a status of their own
/// here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Is(State),
    Cancelled,
}

impl Status {
    pub fn of(job: &Job) -> Self {
        if job.state == State::Failed && job.is_cancelled() { Self::Cancelled } else { Self::Is(job.state) }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        State::ALL.map(Self::Is).into_iter().chain([Self::Cancelled])
    }

    pub fn state(self) -> State {
        if let Self::Is(state) = self { state } else { State::Failed }
    }

    pub fn as_str(self) -> &'static str {
        if let Self::Is(state) = self { state.as_str() } else { "cancelled" }
    }

    /// Returns an error unless the job has one of these statuses, so that an action does not hit a job which has
    /// changed state since the user looked at it. An empty list allows any status.
    pub fn expect(job: &Job, any_of: &[Self]) -> Result<()> {
        Self::of(job).expect_among(any_of, &job.id)
    }

    pub fn expect_among(self, any_of: &[Self], id: &str) -> Result<()> {
        if any_of.is_empty() || any_of.contains(&self) {
            return Ok(());
        }
        let meant = Vec::from_iter(any_of.iter().map(|status| status.as_str())).join(" or ");
        Err(Error::Moved(format!("Job {id:?} is {} now, and no longer {meant}", self.as_str())))
    }
}

impl std::str::FromStr for Status {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "cancelled" => Ok(Self::Cancelled),
            _ => text.parse().map(Self::Is).map_err(|unknown| Error::Range(format!("{unknown}, cancelled"))),
        }
    }
}

impl<'de> Deserialize<'de> for Status {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        String::deserialize(source)?.parse().map_err(de::Error::custom)
    }
}

/// Selects jobs. A job must match every field that is given. Leave out the fields that you do not need: `null` is
/// refused, because it could widen the filter without your noticing.
#[derive(Clone, Debug, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FilterOptions {
    #[serde(default, deserialize_with = "given")]
    pub states: Option<Vec<Status>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    pub name: Option<Name>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    pub group: Option<Name>,
    /// Matches jobs from this time on. For `since` and `until`, a finished job's time is when it ended, and any other
    /// job's time is when it was added.
    #[serde(default, deserialize_with = "given")]
    pub since: Option<When>,
    #[serde(default, deserialize_with = "given")]
    pub until: Option<When>,
    /// Text to search for in the job's id, data and `failedReason`. The search ignores letter case.
    #[serde(default, deserialize_with = "given")]
    pub text: Option<String>,
    /// A JSON object, as text. The job's `meta` must have each of its keys, with exactly that value.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    pub meta: Option<MetaMatch>,
    /// A JSON object, as text, whose keys are paths into the job's data: `{"customer.id":4711}`. Each path must lead to
    /// exactly that value.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    pub data: Option<DataMatch>,
}

impl FilterOptions {
    pub fn refuse_empty(&self) -> Result<()> {
        let Self { states, name, group, since, until, text, meta, data } = self;
        let is_narrow = states.is_some() || name.is_some() || group.is_some() || meta.is_some() || data.is_some();
        if text.as_deref() == Some("") || !(is_narrow || since.is_some() || until.is_some() || text.is_some()) {
            return Err(Error::Range("Invalid filter: an empty one, or an empty text, would match every job".into()));
        }
        Ok(())
    }

    pub fn reads_content(&self) -> bool {
        self.text.is_some() || self.data.is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Filter {
    pub statuses: Vec<Status>,
    /// The range that a job's time must be in: when the job ended if it is finished, and otherwise when it was added.
    pub period: Range<Ms>,
    /// Text with which a job's id must start or end, in lower case.
    id_part: Option<String>,
    /// Jobs for which this function returns true never match, whatever the other fields say.
    pub except: Option<fn(&Job) -> bool>,
    name: Option<Text>,
    group: Option<Text>,
    /// The search text in lower case, both as the user typed it and as JSON would escape it.
    spellings: Vec<String>,
    meta: Option<MetaMatch>,
    data: Option<DataMatch>,
}

impl Filter {
    pub(super) const ALWAYS: Range<Ms> = 0..Ms::MAX;

    pub fn any_of(statuses: impl Iterator<Item = Status>) -> Self {
        let (statuses, period) = (statuses.collect(), Self::ALWAYS);
        let (id_part, except, name, group, spellings, meta, data) = Default::default();
        Self { statuses, period, id_part, except, name, group, spellings, meta, data }
    }

    /// Matches the jobs whose id starts or ends with `text`, in any letter case.
    pub fn id_part(text: &str) -> Self {
        Self { id_part: Some(lower_case(text)), ..Self::any_of(Status::all()) }
    }

    /// Matches every job in a stored state. For the failed state, that includes the cancelled jobs.
    pub fn whole(state: State) -> Self {
        Self::any_of(Status::all().filter(|status| status.state() == state))
    }

    pub fn new(options: FilterOptions, by_default: impl Iterator<Item = Status>, now: Ms) -> Result<Self> {
        let FilterOptions { states, name, group, since, until, text, meta, data } = options;
        let statuses = states.unwrap_or_else(|| by_default.collect());
        if statuses.is_empty() {
            return Err(Error::Range("Invalid states: give at least one, or leave them out".into()));
        }
        if text.as_ref().is_some_and(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(Error::Range(format!("Invalid text: it takes more than {MAX_TEXT_BYTES} bytes")));
        }
        let mut spellings = Vec::new();
        if let Some(text) = text.filter(|text| !text.is_empty()).map(|text| lower_case(&text)) {
            let quoted = Json::string_of(&text);
            spellings = vec![text, quoted[1..quoted.len() - 1].into()];
            spellings.dedup();
        }
        let period = since.map_or(0, |since| since.at(now))..until.map_or(Ms::MAX, |until| until.at(now));
        let (name, group) = (name.map(|name| name.0), group.map(|group| group.0));
        let by_status = Self::any_of(Status::all().filter(|it| statuses.contains(it)));
        Ok(Self { period, name, group, spellings, meta, data, ..by_status })
    }

    pub fn has_state(&self, state: State) -> bool {
        self.statuses.iter().any(|status| status.state() == state)
    }

    /// Whether the filter matches every job in this state, so that the jobs need not be read and tested.
    pub fn takes_all(&self, state: State) -> bool {
        let is_wide = self.name.is_none() && self.group.is_none() && self.id_part.is_none() && self.meta.is_none();
        let has = |status| self.statuses.contains(&status);
        is_wide
            && !self.reads_data()
            && self.except.is_none()
            && self.period == Self::ALWAYS
            && Status::all().filter(|status| status.state() == state).all(has)
    }

    pub fn reads_data(&self) -> bool {
        !self.spellings.is_empty() || self.data.is_some()
    }

    pub fn matches(&self, job: &Job) -> bool {
        job.is_visible() && self.matches_even_if_removed(job)
    }

    pub fn matches_even_if_removed(&self, job: &Job) -> bool {
        let has_part = |part: &String| {
            let id = lower_case(&job.id);
            id.starts_with(part) || id.ends_with(part)
        };
        self.statuses.contains(&Status::of(job))
            && self.period.contains(&job.finished_at.unwrap_or(job.created_at))
            && self.name.as_ref().is_none_or(|name| job.name == *name)
            && self.group.as_ref().is_none_or(|group| job.group() == Some(group))
            && self.id_part.as_ref().is_none_or(has_part)
            && self.except.is_none_or(|is_excepted| !is_excepted(job))
            && self.meta.as_ref().is_none_or(|meta| meta.matches(&job.opts))
            && self.data.as_ref().is_none_or(|data| data.matches(&job.data))
            && (self.spellings.is_empty() || self.is_in(job))
    }

    fn is_in(&self, job: &Job) -> bool {
        let error = job.details().failure.as_ref().map(|failure| &*failure.reason);
        let has = |text: &str| {
            let text = lower_case(text);
            self.spellings.iter().any(|spelling| text.contains(spelling))
        };
        // Data that came over HTTP is stored as the client wrote it, perhaps with spaces and escapes that
        // `JSON.stringify` would not produce. Such data is also searched in its normalized form.
        let data = job.data.as_str();
        let is_spelled_otherwise = || [r"\u", r"\/", r#"": "#, "\n"].iter().any(|mark| data.contains(mark));
        let respelled = || serde_json::from_str::<serde_json::Value>(data).map(|value| value.to_string());
        [&*job.id, data].into_iter().chain(error).any(has)
            || (is_spelled_otherwise() && respelled().is_ok_and(|text| has(&text)))
    }
}

/// Converts text to lower case for searching. Greek has a separate lower-case sigma for the end of a word, and a search
/// text may end in mid-word, so both sigmas are mapped to the same letter.
fn lower_case(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.to_lowercase().replace('ς', "σ") }
}
