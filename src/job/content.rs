//! The parts of a job's details that come from a user's code. An encrypted store keeps them apart from the rest.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::details::{UNREADABLE, is_default};
use super::lineage::Checksums;
use super::{Details, Job, Json, Text};
use crate::Error;

/// The field names are stored.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Content {
    #[serde(skip_serializing_if = "is_default")]
    failure: Text,
    #[serde(skip_serializing_if = "is_default")]
    early_failure: Text,
    #[serde(skip_serializing_if = "is_default")]
    progress_message: Option<Text>,
    #[serde(skip_serializing_if = "is_default")]
    progress_details: Option<Text>,
    /// A checksum of one short message or log line would let a reader test a guess at it.
    #[serde(skip_serializing_if = "is_default")]
    checksums: Checksums,
    #[serde(skip_serializing_if = "is_default")]
    unknown: Map<String, Value>,
}

impl Details {
    fn swap_content(&mut self, content: &mut Content) {
        use std::mem::swap;
        if let Some(failure) = &mut self.failure {
            swap(&mut failure.reason, &mut content.failure);
        }
        if let Some(early) = self.flow.as_mut().and_then(|links| links.early_failures.as_mut()) {
            swap(&mut early.reason, &mut content.early_failure);
        }
        if let Some(progress) = &mut self.progress {
            swap(&mut progress.message, &mut content.progress_message);
            swap(&mut progress.details, &mut content.progress_details);
        }
        swap(&mut self.checksums, &mut content.checksums);
        swap(&mut self.unknown, &mut content.unknown);
    }
}

impl Job {
    pub fn has_clear_details(&self) -> bool {
        self.details.as_ref().is_some_and(|details| details.encrypted.is_none())
    }

    /// Takes the content out of details that are in clear, as JSON. Details with no content give some too, so that a
    /// process that lacks the key cannot change any job that has details.
    pub fn take_content(&mut self) -> Option<String> {
        if !self.has_clear_details() {
            return None;
        }
        assert!(self.details().unsaved.is_empty(), "entries would be stored inside the details, in clear");
        let mut content = Content::default();
        self.details_mut().swap_content(&mut content);
        Some(Json::string_of(&content))
    }

    pub fn put_content(&mut self, json: &str) -> Result<(), &'static str> {
        let mut content: Content = serde_json::from_str(json).map_err(|_| "their content is unreadable")?;
        let details = self.details_mut();
        details.encrypted = None;
        details.swap_content(&mut content);
        details.unknown.extend(content.unknown);
        if details.unknown.contains_key(UNREADABLE) { Err("they were unreadable once") } else { Ok(()) }
    }

    pub fn set_encrypted_details(&mut self, ciphertext: Option<Text>) {
        self.details_mut().encrypted = ciphertext;
    }

    pub fn note_damage(&mut self, part: &str, cause: &str) {
        self.details_mut().damage.get_or_insert_with(|| super::describe_damage(part, cause));
    }

    /// Empties a job that an add has met and that this process cannot decrypt. The add fails with `error`.
    pub fn note_missing_key(&mut self, error: Error) {
        let details = Details { missing_key: Some(error.to_string().into()), ..Details::default() };
        (self.data, self.result, self.details) = (Json::null(), None, Some(details.into()));
    }
}
