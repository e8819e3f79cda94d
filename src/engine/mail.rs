//! Messages that are sent in a caller's transaction. That transaction must not lock the job's row, or the job's worker
//! could not write until the commit. So the message is committed as a record, and the queue's upkeep later moves it
//! into the job's inbox.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Engine, MAIL};
use crate::Result;
use crate::events::{Origin, Signal};
use crate::input::check_name;
use crate::job::steps::Delivery;
use crate::job::{Json, Seq, Target, Text, UserEdit};
use crate::store::{Depth, Record, RecordKind, Records, Select};

const PAGE: usize = 100;

/// The value of a [`RecordKind::Mail`] record. The caller's SQL statement fills in the job's seq, because a job that
/// was added in the same transaction is not visible to any other connection.
#[derive(Serialize, Deserialize)]
struct Mail(Seq, Delivery);

impl Engine {
    /// Returns the record for the caller's transaction to insert, and the signal that tells the queue's workers about
    /// it. The record's value holds only the delivery, without the job's seq.
    pub fn prepare_mail(&self, target: &Target, delivery: &Delivery) -> Result<(Record, Vec<String>)> {
        check_name("queue name", &target.queue)?;
        check_name("id", &target.id).map_err(|_| target.not_found())?;
        let at = self.at();
        // Ids sort in the order in which they were made, so the messages keep their order.
        let key = at.id_for(at.next_position()).to_string().into();
        let (queue, value) = (target.queue.clone(), Some(Json::of(delivery)));
        let signal = Json::string_of(&Signal::Due(queue.clone()));
        let signals = Origin { node: self.outbox.node, deferred: true }.pack([signal].into_iter()).0;
        let mut mail = Record { queue, kind: RecordKind::Mail, key, value, due_at: Some(at.now) };
        self.encryption.codec().encrypt_record(&mut mail);
        Ok((mail, signals))
    }

    /// Delivers all of the queue's committed mail, so that a message that is sent directly cannot overtake a message
    /// whose transaction has already committed.
    pub(super) async fn deliver_earlier_mail(&self, queue: &Text) -> Result<()> {
        check_name("queue name", queue)?;
        while self.store.takes_mail() && self.deliver_mail(queue.clone()).await? == PAGE {}
        Ok(())
    }

    /// Moves a page of the queue's mail into the jobs' inboxes, and returns how many records it processed.
    pub async fn deliver_mail(&self, queue: Text) -> Result<usize> {
        if self.due_records(&queue, RecordKind::Mail, 1).await?.is_empty() {
            return Ok(0);
        }
        self.change(move |draft| {
            Box::pin(async move {
                draft.lock(MAIL, &queue).await?;
                let oldest = Records::Between { from: Text::default(), to: Records::LAST_KEY, limit: PAGE };
                let records = draft.rows.records(&queue, RecordKind::Mail, oldest).await?;
                for record in &records {
                    let mail = record.value_as();
                    let (Some(Mail(seq, delivery)), Some(sent_at)) = (mail, record.due_at) else { continue };
                    let job = draft.load(Select::Seqs(vec![seq]), Depth::Whole).await?.pop();
                    // The message is dropped if the job has finished since the send, because no handler is left to read
                    // it.
                    if let Some(job) = job.filter(|job| !job.state.is_finished()) {
                        draft.perform(&job, &UserEdit::DeliverSent(Arc::new(delivery), sent_at).into()).await?;
                    }
                }
                draft.plan.records = records.into_iter().map(Record::deletion).collect();
                Ok(draft.plan.records.len())
            })
        })
        .await
    }
}
