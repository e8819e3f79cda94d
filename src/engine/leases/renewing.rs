//! Renewing a lease by hand. A renewal may also carry the holder's report, and may wait for a cancel.

use std::sync::Arc;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::consumers::LONGEST_LISTING;
use crate::clock::Ms;
use crate::engine::{Author, Engine, FlowLocks};
use crate::events::Start;
use crate::job::{Job, LeaseToken, Report, Target, WorkerEdit};
use crate::store::{Depth, Lease, Select};
use crate::{Error, Result};

pub struct Renewal {
    pub until: Ms,
    pub job: Arc<Job>,
}

impl Engine {
    pub async fn renew_lease(&self, token: LeaseToken, report: Report) -> Result<Renewal> {
        self.renew_lease_for(token, report, token.secret.duration).await
    }

    pub async fn renew_lease_for(&self, token: LeaseToken, report: Report, duration: Ms) -> Result<Renewal> {
        let job = self.held_job(token, Depth::Outline).await?;
        if job.has_timed_out(self.now()) {
            return self.end_lease(token, WorkerEdit::TimeOut.into()).await.and(Err(Error::LeaseGone));
        }
        if !report.is_empty() || job.withdrawal_by_hand().is_some() {
            self.store_report(token, report).await?;
        }
        let until = self.now() + duration;
        if self.renew(vec![Lease::of(&job)], until).await?.is_empty() {
            return Err(Error::LeaseGone);
        }
        self.by_hand.consumers.note_renewed(job.seq, until.min(self.now() + LONGEST_LISTING));
        Ok(Renewal { until, job })
    }

    async fn store_report(&self, token: LeaseToken, report: Report) -> Result<()> {
        let committed = self.commit(FlowLocks::NONE, move |draft| {
            Box::pin(async move {
                let job = draft.load(Select::Seqs(vec![token.seq]), Depth::Whole).await?.pop();
                let job = job.filter(|job| token.holds(job)).ok_or(Error::LeaseGone)?;
                job.withdrawal_by_hand().iter().try_for_each(|edit| draft.apply(&job, edit).map(drop))?;
                draft.current(&job).edits_for(report)?.iter().try_for_each(|edit| draft.apply(&job, edit).map(drop))
            })
        });
        self.announce(&committed.await?.transitions, Author::Holder);
        Ok(())
    }

    /// Waits until the job is cancelled or `wait` has passed, and then renews the lease again. The wait is cut to two
    /// thirds of the lease, so that a holder which has frozen loses its lease however long it asked to wait.
    pub async fn wait_for_cancel(
        &self,
        token: LeaseToken,
        renewal: Renewal,
        wait: Ms,
        abandoned: &CancellationToken,
    ) -> Result<Renewal> {
        let job = &renewal.job;
        if wait == 0 || job.is_being_cancelled() {
            return Ok(renewal);
        }
        let until_timeout = job.times_out_at().map_or(Ms::MAX, |at| at + 1 - self.now());
        let (wait, news) = (wait.min(token.secret.duration * 2 / 3).min(until_timeout), Arc::new(Notify::new()));
        let wake = news.clone();
        let sink = Box::new(move |_, job: Option<&Arc<Job>>| {
            if job.is_none_or(|job| job.is_being_cancelled() || !token.holds(job)) {
                wake.notify_one();
            }
        });
        let target = Target::of(job);
        let observing = self.observing(self.add_observer(target, sink, Start::ReadOutline));
        tokio::select! {
            biased;
            () = self.life.stopped.cancelled() => return Err(Error::Closed),
            () = abandoned.cancelled() => return Ok(renewal),
            () = news.notified() => {}
            () = self.clock().sleep(wait) => {}
        }
        drop(observing);
        self.renew_lease(token, Report::default()).await
    }
}
