//! Decides whether a caller over HTTP may ask for an operation, or follow a job.

use serde_json::Value;

use super::{Context, Fields, Operation, Permission};
use crate::Result;
use crate::access::TicketRight;
use crate::job::filter::FilterOptions;
use crate::job::{LeaseToken, NewJob, Seq, Target};

/// The queue and the id of the job that a request names, as far as it does.
pub fn address_in(fields: &Fields) -> (Option<&str>, Option<&str>) {
    let job = fields.get("job").unwrap_or(&Value::Null);
    (job["queue"].as_str().or(fields.get("queue").and_then(Value::as_str)), job["id"].as_str())
}

impl Context {
    pub async fn admit<O: Operation>(&self, fields: &mut Fields) -> Result<()> {
        match (address_in(fields), O::TICKET_RIGHT.filter(|_| self.access.ticket.is_some())) {
            ((Some(queue), Some(id)), Some(right)) => {
                let target = Target { queue: queue.into(), id: id.into(), seq: None };
                fields["job"]["seq"] = self.admit_to_job(&target, Some(right)).await?.into();
                Ok(())
            }
            ((queue, _), _) => {
                if !O::ALSO_ALLOWED_BY.is_some_and(|other| self.access.may(other)) {
                    self.access.require(O::PERMISSION)?;
                }
                match queue {
                    Some(queue) => self.access.require_queue(queue),
                    None if O::KEEPS_TO_CALLERS_QUEUES => Ok(()),
                    None => self.access.require_all_queues(),
                }
            }
        }
    }

    /// Admits a caller to a job's updates and output, or a ticket's holder to one of its rights. For a ticket it returns
    /// the one row that the request may then reach.
    pub async fn admit_to_job(&self, target: &Target, right: Option<TicketRight>) -> Result<Option<Seq>> {
        let Some(ticket) = &self.access.ticket else {
            self.access.require(Permission::Payloads)?;
            return self.access.require_queue(&target.queue).and(Ok(None));
        };
        ticket.require(target, right)?;
        let job = self.engine.latest(target).await?.filter(|job| ticket.is_for(job));
        job.map(|job| Some(job.seq)).ok_or_else(|| target.not_found())
    }

    /// A job's options can reach into other queues than its own.
    pub(super) fn admit_new(&self, job: &NewJob) -> Result<()> {
        if self.access.queues().is_none() {
            return Ok(());
        }
        job.opts.linked_queues()?.iter().chain([&job.queue]).try_for_each(|queue| self.access.require_queue(queue))
    }

    /// Even a count of the jobs that contain some text would reveal their content.
    pub(super) fn admit_filter(&self, filter: &FilterOptions) -> Result<()> {
        if filter.reads_content() { self.access.require(Permission::Payloads) } else { Ok(()) }
    }

    pub(super) async fn admit_lease(&self, token: &str) -> Result<LeaseToken> {
        let token = LeaseToken::parse(token)?;
        self.admit_leases(&[token]).await.and(Ok(token))
    }

    pub(super) async fn admit_leases(&self, tokens: &[LeaseToken]) -> Result<()> {
        if self.access.queues().is_none() {
            return Ok(());
        }
        let queues = self.engine.queues_of(tokens.iter().map(|token| token.seq).collect()).await?;
        // The refusal names no queue, since a made-up token would otherwise tell which queues exist.
        if queues.iter().all(|queue| self.access.reaches(queue)) { Ok(()) } else { Err(crate::Error::LeaseGone) }
    }
}
