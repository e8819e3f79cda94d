//! Listing a state's jobs in the order in which they will start, or else by when they entered the state.

use std::sync::Arc;

use futures::future::try_join_all;

use super::Engine;
use crate::Result;
use crate::input::check_name;
use crate::job::{Job, Seq, State, Text};
use crate::store::{Depth, Lane, Page, Select, Tiers};

pub struct Peek {
    pub queue: Text,
    pub state: State,
    /// Only waiting jobs are filtered by priority.
    pub priorities: Tiers,
    pub is_reversed: bool,
    pub skip: usize,
    pub limit: usize,
}

impl Engine {
    /// Returns the page, and how many jobs match in all.
    pub async fn peek(&self, peek: Peek) -> Result<(Vec<Arc<Job>>, u64)> {
        let Peek { ref queue, state, priorities, is_reversed, skip, limit } = peek;
        check_name("queue name", queue)?;
        let (name, total) = (queue.clone(), self.count_matching(&peek).await?);
        let seqs = match state {
            _ if limit == 0 || skip as u64 >= total => return Ok((Vec::new(), total)),
            State::Waiting => page_of(self.front_of_lanes(name, priorities, &peek).await?, &peek),
            State::Delayed => page_of(self.due_times(name).await?, &peek),
            _ => {
                let page = Page { newest_first: is_reversed, skip, ..Page::first(name, state, limit) };
                self.read(move |rows| rows.page(page)).await?.iter().map(|at| at.seq).collect()
            }
        };
        let mut jobs = Vec::with_capacity(seqs.len());
        for page in seqs.chunks(self.rows_per_step()) {
            jobs.extend(self.select(vec![Select::Seqs(page.into())], Depth::Whole).await?);
        }
        jobs.retain(|job| job.state == state && job.is_visible());
        Ok((jobs, total))
    }

    async fn count_matching(&self, peek: &Peek) -> Result<u64> {
        let (queue, priorities) = (peek.queue.clone(), peek.priorities);
        match peek.state {
            State::Waiting => {
                self.read(move |rows| Box::pin(async move { rows.count_waiting(&queue, priorities).await })).await
            }
            state => self.count(queue, state).await,
        }
    }

    async fn front_of_lanes(&self, queue: Text, priorities: Tiers, peek: &Peek) -> Result<Vec<(i64, i64, Seq)>> {
        let (is_reversed, end) = (peek.is_reversed, peek.skip.saturating_add(peek.limit));
        self.read(move |rows| {
            Box::pin(async move {
                let lanes =
                    Lane::of(State::Waiting).iter().map(|lane| rows.peek(&queue, *lane, priorities, is_reversed, end));
                Ok(try_join_all(Vec::from_iter(lanes)).await?.concat())
            })
        })
        .await
    }

    /// No index has all the delayed jobs by their time, since a schedule's next run waits for its tick instead.
    async fn due_times(&self, queue: Text) -> Result<Vec<(i64, i64, Seq)>> {
        self.pick_from_state(queue, State::Delayed, |job| {
            Some((job.details().delay_until.unwrap_or(0), job.position.0, job.seq))
        })
        .await
    }
}

fn page_of(mut ranks: Vec<(i64, i64, Seq)>, peek: &Peek) -> Vec<Seq> {
    ranks.sort_unstable_by(|a, b| if peek.is_reversed { b.cmp(a) } else { a.cmp(b) });
    ranks.into_iter().skip(peek.skip).take(peek.limit).map(|(.., seq)| seq).collect()
}
