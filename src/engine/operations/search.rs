//! Searching for jobs. Each call does a bounded amount of work, and returns a cursor from which the next call
//! continues.

use std::sync::Arc;

use super::Walk;
use crate::engine::Engine;
use crate::input::check_name;
use crate::job::filter::{Filter, FilterOptions, Status};
use crate::job::{Job, Position, State, Text};
use crate::store::{Cursor, Depth, Select};
use crate::{Error, Result};

const MOST_JOBS: usize = 5_000;
const MOST_BYTES: usize = 32 << 20;
/// Each state that is searched counts as this many jobs against `MOST_JOBS`, because even an empty state costs a query.
const COST_OF_A_STATE: usize = 20;
const ORDER: [State; 6] =
    [State::Active, State::Waiting, State::Delayed, State::WaitingChildren, State::Failed, State::Completed];

pub struct Found<T> {
    pub found: T,
    /// The cursor for the next page, or `None` if this is the last page.
    pub cursor: Option<String>,
}

/// How far a search has got: an index into [`ORDER`], and the last job of that state that it has dealt with.
#[derive(Clone, Copy, Default)]
struct Place(usize, Option<Cursor>);

impl Place {
    fn parse(text: Option<&str>) -> Result<Self> {
        let read = |text: &str| match text.split('-').map(|part| part.parse().ok()).collect::<Option<Vec<i64>>>()?[..] {
            [state @ 0..6] => Some(Self(state as usize, None)),
            [state @ 0..6, at, seq] => Some(Self(state as usize, Some(Cursor { position: Position(at), seq }))),
            _ => None,
        };
        text.map_or(Some(Self::default()), read).ok_or_else(invalid_cursor)
    }

    fn text(self) -> String {
        self.1.map_or_else(|| self.0.to_string(), |at| format!("{}-{}-{}", self.0, at.position.0, at.seq))
    }
}

pub(super) fn invalid_cursor() -> Error {
    Error::Range("Invalid cursor: pass the cursor of the page before".into())
}

/// The matches that one call has found so far, and its cost in jobs and bytes read.
#[derive(Default)]
struct Search {
    matches: Vec<Cursor>,
    cost: (usize, usize),
}

impl Search {
    /// Searches one queue, starting at `from`. Returns the place where it stopped, or `None` if it reached the end.
    async fn run(
        &mut self,
        engine: &Engine,
        queue: &Text,
        filter: &Arc<Filter>,
        from: Place,
        limit: usize,
    ) -> Result<Option<Place>> {
        check_name("queue name", queue)?;
        for (nth, state) in ORDER.into_iter().enumerate().skip(from.0).filter(|(_, state)| filter.has_state(*state)) {
            let mut walk = Walk::new(queue.clone(), state, filter.clone(), state.is_finished());
            let mut place = Place(nth, from.1.filter(|_| nth == from.0));
            walk.page.iter_mut().for_each(|page| page.after = place.1.or(page.after));
            walk.cost = (self.cost.0 + COST_OF_A_STATE, self.cost.1);
            while let Some(page) = &mut walk.page {
                if walk.cost.0 >= MOST_JOBS || walk.cost.1 >= MOST_BYTES {
                    return Ok(Some(place));
                }
                page.limit = page.limit.min(MOST_JOBS - walk.cost.0);
                let (matches, room) = (walk.next(engine).await?.unwrap_or_default(), limit - self.matches.len());
                self.matches.extend(matches.iter().take(room));
                // Only a match beyond the limit shows that there is another page.
                if matches.len() > room {
                    return Ok(Some(Place(nth, matches[..room].last().copied().or(place.1))));
                }
                place.1 = walk.page.as_ref().and_then(|page| page.after);
            }
            self.cost = walk.cost;
        }
        Ok(None)
    }

    /// Loads the matched jobs, and leaves out any that were removed or left the filter's states since they were found.
    async fn load(self, engine: &Engine, filter: &Filter, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let mut jobs = engine.select(vec![Select::Seqs(self.matches.iter().map(|at| at.seq).collect())], depth).await?;
        jobs.retain(|job| job.is_visible() && filter.statuses.contains(&Status::of(job)));
        Ok(jobs)
    }
}

impl Engine {
    pub async fn find_jobs(
        &self,
        queue: Text,
        filter: FilterOptions,
        (cursor, limit): (Option<&str>, usize),
        depth: Depth,
    ) -> Result<Found<Vec<Arc<Job>>>> {
        let (filter, mut search) = (Arc::new(Filter::new(filter, Status::all(), self.store.now())?), Search::default());
        let place = search.run(self, &queue, &filter, Place::parse(cursor)?, limit).await?;
        Ok(Found { found: search.load(self, &filter, depth).await?, cursor: place.map(Place::text) })
    }

    pub async fn count_matches(&self, queue: Text, filter: FilterOptions, cursor: Option<&str>) -> Result<Found<u64>> {
        let filter = Arc::new(Filter::new(filter, Status::all(), self.store.now())?);
        let states = Vec::from_iter(ORDER.into_iter().filter(|state| filter.has_state(*state)));
        if cursor.is_none() && states.iter().all(|state| filter.takes_all(*state)) {
            let counts = self.counts(queue).await?;
            return Ok(Found { found: states.into_iter().map(|state| counts.of(state)).sum(), cursor: None });
        }
        let mut search = Search::default();
        let place = search.run(self, &queue, &filter, Place::parse(cursor)?, usize::MAX).await?;
        Ok(Found { found: search.matches.len() as u64, cursor: place.map(Place::text) })
    }

    /// Finds the jobs in these queues that have exactly this id. If there are none, finds the jobs whose id starts or ends
    /// with it, in any letter case.
    pub async fn locate(&self, queues: Vec<Text>, id: Text, cursor: Option<&str>) -> Result<Found<Vec<Arc<Job>>>> {
        const LIMIT: usize = 50;
        check_name("id", &id)?;
        if cursor.is_none() {
            let in_each = queues.iter().map(|queue| Select::Ids { queue: queue.clone(), ids: vec![id.clone()] });
            let found = self.select(in_each.collect(), Depth::Outline).await?;
            if !found.is_empty() {
                return Ok(Found { found, cursor: None });
            }
        }
        let (from, first) = cursor.map(|text| text.split_once(' ').ok_or_else(invalid_cursor)).transpose()?.unzip();
        let (from, filter) = (Place::parse(from)?, Filter::id_part(&id));
        let (filter, mut search, mut cursor) = (Arc::new(filter), Search::default(), None);
        for queue in queues.iter().filter(|queue| Some(queue.as_str()) >= first) {
            let from = if Some(queue.as_str()) == first { from } else { Place::default() };
            if let Some(place) = search.run(self, queue, &filter, from, LIMIT).await? {
                cursor = Some(format!("{} {queue}", place.text()));
                break;
            }
        }
        Ok(Found { found: search.load(self, &filter, Depth::Outline).await?, cursor })
    }
}
