//! Folding the log into the file. It waits twice for the disk, so most of it is done beside the writer.

use std::sync::mpsc::{Receiver, sync_channel};

use rusqlite::Connection;
use rusqlite::hooks::Wal;

use crate::Result;

const PAGES_PER_STEP: i32 = 500;
/// The log starts over only once all of it is folded, and a writer that never pauses keeps ahead. So
/// from this length on it folds the rest itself.
const MOST_PAGES: i32 = 4_000;

pub struct Checkpointer {
    db: Connection,
    steps: Receiver<()>,
}

impl Checkpointer {
    pub fn new(db: Connection, writer: &mut Connection) -> Result<Self> {
        let ((ask, steps), mut last_length) = (sync_channel(1), 0);
        // A failure is not the commit's, and the next checkpoint makes up for it.
        writer.wal_hook(Some(move |log: &mut Wal, length| {
            if length >= MOST_PAGES {
                let _ = log.checkpoint();
            } else if length / PAGES_PER_STEP > last_length / PAGES_PER_STEP {
                let _ = ask.try_send(());
            }
            last_length = length;
            Ok(())
        }))?;
        Ok(Self { db, steps })
    }

    /// Returns once the writer's connection has begun to close.
    pub fn serve(&self) {
        for () in &self.steps {
            let _ = self.db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
    }
}
