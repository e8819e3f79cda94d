//! A worker that handles only some job names needs an index by name, which other queues should not pay for. So a
//! queue's waiting rows are entered in that index only once such a worker has needed it.

use super::Engine;
use crate::Result;
use crate::engine::CLAIMS;
use crate::job::{Json, State, Text};
use crate::store::{Cursor, Page, Record, RecordKind, Records};

const PAGE: usize = 2_000;

impl Engine {
    pub async fn prepare_for_names(&self, queue: Text) -> Result<()> {
        let record = Record {
            queue: queue.clone(),
            kind: RecordKind::ByName,
            key: Text::default(),
            value: Some(Json::null()),
            due_at: None,
        };
        let is_first = self.change(move |draft| {
            Box::pin(async move {
                draft.lock(CLAIMS, &record.queue).await?;
                let is_first = draft.rows.records(&record.queue, record.kind, Records::All).await?.is_empty();
                draft.plan.records.extend(is_first.then_some(record));
                Ok(is_first)
            })
        });
        let (is_first, mut after) = (is_first.await?, None);
        loop {
            after = self.index_by_name(queue.clone(), after).await?;
            if after.is_none() || !is_first {
                return Ok(());
            }
            self.move_to_runtime_thread().await;
        }
    }

    /// Indexes one more page of waiting rows, and returns the cursor for the next call. If the record that enables the
    /// index is gone, the index is set up again: another process may have obliterated the queue, or the server may have
    /// lost its data.
    pub async fn keep_index_by_name(&self, queue: Text, after: Option<Cursor>) -> Result<Option<Cursor>> {
        let (asked, which) = (queue.clone(), Records::Keys(vec![Text::default()]));
        let record =
            self.read(move |rows| Box::pin(async move { rows.records(&asked, RecordKind::ByName, which).await }));
        match record.await?.is_empty() {
            true => self.prepare_for_names(queue).await.map(|()| None),
            false => self.index_by_name(queue, after).await,
        }
    }

    /// Indexes one page of waiting rows, and returns the cursor for the next page. Workers keep cycling through the
    /// pages, to catch rows from a transaction that began before the index was enabled.
    async fn index_by_name(&self, queue: Text, after: Option<Cursor>) -> Result<Option<Cursor>> {
        let page = Page { after, ..Page::first(queue, State::Waiting, PAGE) };
        let found = self.read(move |rows| rows.page(page)).await?;
        if !found.is_empty() {
            self.store.index_by_name(found.iter().map(|at| at.seq).collect()).await?;
        }
        Ok(found.last().copied().filter(|_| found.len() == PAGE))
    }
}
