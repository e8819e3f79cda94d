//! Scans the jobs of one state in bounded steps, and picks the jobs that match a filter.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::Result;
use crate::clock::Ms;
use crate::engine::Engine;
use crate::engine::scan::Stride;
use crate::job::filter::{Filter, Status};
use crate::job::{Position, Seq, State, Text};
use crate::store::{Cursor, Depth, Page, Select};

/// The margin on a scan's time bounds. A job's position holds the time at which it entered its state according to one
/// node's clock, which may be slightly off.
const CLOCK_SLACK: Ms = 1_000;
const LAST_MOMENT: Ms = 1 << 42;

pub struct Walk {
    filter: Arc<Filter>,
    /// The next page to read, or `None` once the scan has ended.
    pub page: Option<Page>,
    pub bounds: RangeInclusive<Cursor>,
    /// How many jobs, and how many bytes of data, the scan has read so far.
    pub cost: (usize, usize),
    stride: Stride,
}

pub fn depth_for(filter: &Filter) -> Depth {
    if filter.reads_data() { Depth::Whole } else { Depth::Outline }
}

pub fn stride_for(filter: &Filter) -> Stride {
    if filter.reads_data() { Stride::for_payloads() } else { Stride::for_outlines() }
}

impl Walk {
    pub fn new(queue: Text, state: State, filter: Arc<Filter>, newest_first: bool) -> Self {
        let edge = |ms: Ms| Cursor { position: Position::first_of(ms.clamp(0, LAST_MOMENT)), seq: 0 };
        // The filter's period applies to an unfinished job's creation time. The job may have entered its current state
        // much later, so the scan of an unfinished state has no upper bound.
        let last = if state.is_finished() { filter.period.end.saturating_add(CLOCK_SLACK) } else { Ms::MAX };
        let bounds = edge(filter.period.start - CLOCK_SLACK)..=edge(last);
        let stride = stride_for(&filter);
        let page = Page {
            newest_first,
            only_cancelled: state == State::Failed && !filter.statuses.contains(&Status::Is(state)),
            after: Some(if newest_first { *bounds.end() } else { *bounds.start() }),
            ..Page::first(queue, state, stride.size)
        };
        Self { filter, page: Some(page), bounds, cost: (0, 0), stride }
    }

    /// Reads one more page, and returns the cursors of its matches, which may be empty. Returns `None` once the scan
    /// has ended.
    pub async fn next(&mut self, engine: &Engine) -> Result<Option<Vec<Cursor>>> {
        let Some(mut page) = self.page.take() else { return Ok(None) };
        let (asked, filter, bounds) = (page.clone(), self.filter.clone(), self.bounds.clone());
        let step = engine.read(move |rows| {
            Box::pin(async move {
                let state = asked.state;
                let mut seen = rows.page(asked).await?;
                seen.retain(|at| bounds.contains(at));
                if filter.takes_all(state) {
                    return Ok((seen.clone(), seen, 0));
                }
                let jobs =
                    rows.jobs(Select::Unlocked(seen.iter().map(|at| at.seq).collect()), depth_for(&filter)).await?;
                let is_match = jobs.iter().filter(|job| job.state == state && filter.matches(job));
                let matches: hashbrown::HashSet<Seq> = is_match.map(|job| job.seq).collect();
                let bytes = jobs.iter().filter(|_| filter.reads_data()).map(|job| job.payload_bytes()).sum();
                Ok((seen.iter().copied().filter(|at| matches.contains(&at.seq)).collect(), seen, bytes))
            })
        });
        let (matches, seen, bytes): (_, _, usize) = step.await?;
        self.cost = (self.cost.0 + seen.len(), self.cost.1 + bytes);
        if seen.len() == page.limit {
            self.stride.adapt(seen.len(), bytes);
            (page.after, page.limit) = (seen.last().copied(), self.stride.size);
            self.page = Some(page);
            engine.move_to_runtime_thread().await;
        }
        Ok(Some(matches))
    }
}

impl Engine {
    /// Returns the cursor of the newest job in a state. A scan that changes jobs stops at this cursor, so that it ends
    /// however fast new jobs arrive.
    pub(in crate::engine) async fn last_of(&self, queue: &Text, state: State) -> Result<Option<Cursor>> {
        let newest = Page { newest_first: true, ..Page::first(queue.clone(), state, 1) };
        Ok(self.read(move |rows| rows.page(newest)).await?.pop())
    }
}
