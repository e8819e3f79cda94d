//! What the holder of a lease by hand reports while it works: progress, log lines and output.

use std::sync::Arc;

use super::output::{Owner, Writer};
use super::{Edit, Job, Json, Text, UserEdit, WorkerEdit};
use crate::{Error, Result};

const MOST_LINES: usize = 1_000;
const MAX_CHUNK_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Report {
    pub percent: Option<f64>,
    pub message: Option<Text>,
    pub logs: Vec<Text>,
    pub output: Vec<Json>,
    /// The holder's number for this report. A report whose number is not above the last one's is a repeat.
    pub sequence: Option<u32>,
}

impl Report {
    pub fn check(&self) -> Result<()> {
        if self.logs.len() > MOST_LINES {
            return Err(Error::Range(format!("Invalid logs: one call takes at most {MOST_LINES} lines")));
        }
        match self.output.iter().any(|chunk| chunk.as_str().len() > MAX_CHUNK_BYTES) {
            true => Err(Error::Range("Invalid output: a chunk takes more than 1 MiB as JSON".into())),
            false => Ok(()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.percent.is_none() && self.message.is_none() && self.logs.is_empty() && self.output.is_empty()
    }
}

impl Job {
    /// The number of the last report under this lease, or `None` if there has been no report.
    fn last_report(&self) -> Option<u32> {
        self.details().last_report.filter(|(token, _)| *token == self.token).map(|(_, sequence)| sequence)
    }

    /// A claim by hand changes nothing but the lease, so an earlier run's output is withdrawn at the holder's next call.
    pub fn withdrawal_by_hand(&self) -> Option<Edit> {
        self.withdrawal_at_start().filter(|_| self.last_report().is_none())
    }

    /// The edits that store a report. [`Self::withdrawal_by_hand`] must have been applied first.
    pub fn edits_for(&self, report: Report) -> Result<Vec<Edit>> {
        let last = self.last_report();
        if report.is_empty() || report.sequence.zip(last).is_some_and(|(sequence, last)| sequence <= last) {
            return Ok(Vec::new());
        }
        let Report { percent, message, logs, output, sequence } = report;
        let mut edits = vec![WorkerEdit::NoteReport(sequence.or(last).unwrap_or(0)).into()];
        edits.extend(logs.into_iter().map(|line| UserEdit::Log(line).into()));
        let chunks = Writer::continuing(self).write(Owner::RUN, false, &output)?;
        edits.extend(chunks.map(|chunks| WorkerEdit::Write(Arc::new(chunks)).into()));
        if percent.is_some() || message.is_some() {
            let percent = percent.or(self.progress().map(|progress| progress.percent)).unwrap_or(0.0);
            edits.push(UserEdit::Progress { percent, message, details: None }.into());
        }
        Ok(edits)
    }
}
