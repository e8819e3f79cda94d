//! A job's log lines. Every edit copies a job's details, so the lines are kept in shared chunks,
//! and adding one copies a single chunk.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Text;
use crate::input::cut;

// The row is written whole, so its size is capped. Past a cap the oldest lines go.
const MOST_LINES: usize = 10_000;
const MOST_BYTES: usize = 1 << 20;
const CHUNK_LINES: usize = 64;

/// With the token of the claim during which it was written, or 0.
pub type Line = (i64, Text);

#[derive(Clone, Debug, Default)]
pub struct Logs {
    chunks: VecDeque<Arc<VecDeque<Line>>>,
    lines: usize,
    bytes: usize,
}

impl Logs {
    pub fn iter(&self) -> impl Iterator<Item = &Line> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }

    pub fn is_empty(&self) -> bool {
        self.lines == 0
    }

    pub(super) fn push(&mut self, token: i64, text: &str) {
        let line = (token, Text::from(cut(text, MOST_BYTES)));
        (self.lines, self.bytes) = (self.lines + 1, self.bytes + line.1.len());
        match self.chunks.back_mut().filter(|chunk| chunk.len() < CHUNK_LINES) {
            Some(chunk) => Arc::make_mut(chunk).push_back(line),
            None => self.chunks.push_back(Arc::new([line].into())),
        }
        while (self.lines > MOST_LINES || self.bytes > MOST_BYTES)
            && let Some(oldest) = self.chunks.front_mut()
        {
            match Arc::make_mut(oldest).pop_front() {
                Some((_, text)) => (self.lines, self.bytes) = (self.lines - 1, self.bytes - text.len()),
                None => drop(self.chunks.pop_front()),
            }
        }
    }
}

impl PartialEq for Logs {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Serialize for Logs {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Logs {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let mut logs = Self::default();
        Vec::<(i64, String)>::deserialize(source)?.iter().for_each(|(token, text)| logs.push(*token, text));
        Ok(logs)
    }
}
