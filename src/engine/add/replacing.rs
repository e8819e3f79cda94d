//! Adds with `replace` or `debounce`. The new data replaces the data of the job that holds the deduplication key. If
//! that job has started, the data goes to a follow-up job, which runs after the holder has ended.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::admission::lock_group_sizes;
use super::{Added, IdempotencyKey, Planned};
use crate::Result;
use crate::engine::{Author, Draft, Engine};
use crate::job::{EngineEdit, Job, NewJob, Text};
use crate::store::Depth;

impl Engine {
    /// A node applies its replacing adds in the order of the calls, so that the data of the last call wins.
    pub(super) async fn add_replacing(&self, jobs: Vec<NewJob>, key: Option<&IdempotencyKey>) -> Result<Added> {
        self.adds.replacing.add(jobs, key, |jobs| self.replace_all(jobs, key)).await
    }

    async fn replace_all(&self, jobs: Vec<NewJob>, key: Option<&IdempotencyKey>) -> Result<Added> {
        let rows: Vec<_> = jobs.iter().map(|job| job.clone().into_job(self.at())).collect();
        self.release_expired_keys(&rows).await?;
        let committed = self.commit_add(key, move |draft| Box::pin(find_recipients(draft, rows))).await?;
        self.announce(&committed.transitions, Author::Other);
        let takers = committed.output;
        let mut rows = Vec::from_iter(takers.iter().map(|taker| taker.resolve(&committed.inserted)));
        let was_beaten =
            |taker: &Planned| matches!(taker, Planned::New(insert, _) if !committed.inserted[*insert].is_new);
        // A taken id makes an add a duplicate for good, whoever holds the key.
        let has_taken_id = |nth: usize| jobs[nth].opts.job_id.as_ref().is_some_and(|id| id.0 == rows[nth].job.id);
        let has_lost = |nth: &usize| was_beaten(&takers[*nth]) && jobs[*nth].opts.replaces() && !has_taken_id(*nth);
        let lost_key_race = Vec::from_iter((0..jobs.len()).filter(has_lost));
        // Another process inserted a job with the same key first. These adds run again, so that their data reaches that
        // job.
        if !lost_key_race.is_empty() {
            let again =
                Box::pin(self.replace_all(lost_key_race.iter().map(|nth| jobs[*nth].clone()).collect(), None)).await?;
            lost_key_race.into_iter().zip(again.rows).for_each(|(nth, row)| rows[nth] = row);
        }
        Ok(Added::holding(rows, committed.guard))
    }
}

async fn find_recipients(draft: &mut Draft<'_>, jobs: Vec<Job>) -> Result<Vec<Planned>> {
    let key_of = |job: &Job| job.held_key().filter(|_| job.opts.replaces()).map(|key| (job.queue.clone(), key.clone()));
    let (mut known, mut followed) = (HashMap::<(Text, Text), Planned>::new(), BTreeSet::new());
    // The keys are sorted so that every process locks them in the same order, which avoids deadlocks.
    let keys = Vec::from_iter(jobs.iter().filter_map(key_of).collect::<BTreeSet<_>>());
    let holders = draft.holders_and_follow_ups(&keys, Depth::Whole).await?;
    for (key, holders) in keys.into_iter().zip(holders) {
        match holders {
            [_, Some(taker)] => drop(known.insert(key, Planned::Stored(taker))),
            [Some(holder), None] if !holder.has_started() => drop(known.insert(key, Planned::Stored(holder))),
            [Some(holder), None] => {
                draft.apply(&holder, &EngineEdit::Followed.into())?;
                followed.insert(key);
            }
            [None, None] => {}
        }
    }
    let mut takers = Vec::new();
    for job in jobs {
        let key = key_of(&job);
        takers.push(match key.as_ref().and_then(|key| known.get(key)) {
            Some(Planned::Stored(taker)) => {
                Planned::Stored(draft.apply(taker, &EngineEdit::Replace(Arc::new(job)).into())?)
            }
            Some(&Planned::New(insert, _)) => {
                draft.plan.inserts[insert].take_content_of(&job)?;
                Planned::New(insert, false)
            }
            None => {
                let taker = Planned::New(draft.plan.inserts.len(), true);
                let is_follow_up = key.as_ref().is_some_and(|key| followed.contains(key));
                draft.plan.inserts.push(if is_follow_up { job.into_follow_up() } else { job });
                known.extend(key.map(|key| (key, taker.clone())));
                taker
            }
        });
    }
    draft.plan.is_adding = true;
    lock_group_sizes(draft.rows, &draft.plan.inserts).await?;
    Ok(takers)
}
