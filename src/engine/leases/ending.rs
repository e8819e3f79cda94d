//! Ending leases by hand. Concurrent calls share a commit, as a worker's results do.

use std::collections::{BTreeSet, HashMap};

use crate::engine::{Author, Draft, Engine, FlowLocks};
use crate::job::{Edit, LeaseToken, WorkerEdit, check_payload};
use crate::store::{Depth, Select};
use crate::{Error, Result};

type Ending = (LeaseToken, Edit);

impl Engine {
    pub async fn end_lease(&self, token: LeaseToken, ending: Edit) -> Result<()> {
        (self.end_leases(vec![(token, ending)]).await? == [true]).then_some(()).ok_or(Error::LeaseGone)
    }

    /// Returns for each lease whether it has ended as asked, rather than being gone.
    pub async fn end_leases(&self, endings: Vec<Ending>) -> Result<Vec<bool>> {
        for (_, ending) in &endings {
            if let Edit::Worker(WorkerEdit::Complete(result)) = ending {
                check_payload("result", result, self.max_payload_bytes())?;
            }
        }
        let answer = async |calls: Vec<Vec<Ending>>| match self.commit_endings(calls.concat()).await {
            Ok(ended) => {
                let mut ended = ended.into_iter();
                calls.iter().map(|call| Ok(ended.by_ref().take(call.len()).collect())).collect()
            }
            Err(error) => vec![Err(error); calls.len()],
        };
        self.by_hand.endings.ask(endings, answer).await
    }

    async fn commit_endings(&self, endings: Vec<Ending>) -> Result<Vec<bool>> {
        let mut ended = Vec::with_capacity(endings.len());
        for page in endings.chunks(self.rows_per_step()).map(<[_]>::to_vec) {
            let committed = self.commit(FlowLocks::NONE, move |draft| Box::pin(end_all(draft, page))).await?;
            self.announce(&committed.transitions, Author::Holder);
            self.by_hand.consumers.note_ended(committed.transitions.iter().map(|change| change.job.seq));
            ended.extend(committed.output);
        }
        Ok(ended)
    }
}

/// No timer watches such a lease, so a job's `timeout` takes effect when its holder next calls.
async fn end_all(draft: &mut Draft<'_>, endings: Vec<Ending>) -> Result<Vec<bool>> {
    let seqs = BTreeSet::from_iter(endings.iter().map(|(token, _)| token.seq));
    let jobs = draft.load(Select::Seqs(Vec::from_iter(seqs)), Depth::Whole).await?;
    let jobs = HashMap::<_, _>::from_iter(jobs.into_iter().map(|job| (job.seq, job)));
    let end = |(token, ending): Ending| {
        let Some(job) = jobs.get(&token.seq).map(|job| draft.current(job)) else { return Ok(false) };
        if !token.holds(&job) {
            return Ok(matches!(ending, Edit::Worker(WorkerEdit::Complete(_))) && token.has_completed(&job));
        }
        let is_in_time = !job.has_timed_out(draft.at().now);
        let ending = if is_in_time { ending } else { WorkerEdit::TimeOut.into() };
        job.withdrawal_by_hand().iter().chain([&ending]).try_for_each(|edit| draft.apply(&job, edit).map(drop))?;
        Ok(is_in_time)
    };
    endings.into_iter().map(end).collect()
}
