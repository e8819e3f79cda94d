//! A simulated reader of event logs, and the checks on what it has read.

use std::sync::Arc;
use std::time::Duration;

use conveyor::Error;
use conveyor::engine::{Engine, LogStart};
use conveyor::job::{Event, EventType, Job, State};
use tokio_util::sync::CancellationToken;

use crate::by_hand::BY_HAND;
use crate::network::World;
use crate::node::{PLAIN, PREFETCHED};

pub const LOGGED: [&str; 3] = [PLAIN, PREFETCHED, BY_HAND];

/// Follows a log through whichever node started last, as a reader does that saves its cursor and is restarted.
pub async fn follow(world: Arc<World>, queue: &'static str) {
    let (mut start, never, name) = (LogStart::Oldest, CancellationToken::new(), queue.into());
    loop {
        let engine = world.newest_engine.lock().clone().unwrap();
        let read = tokio::time::timeout(Duration::from_secs(2), engine.read_events(&name, start, 500, &never)).await;
        let audit = &mut *world.audit.lock();
        match read {
            Ok(Ok(page)) => {
                start = LogStart::After(page.cursor);
                audit.events_read.entry(queue).or_default().extend(page.events.into_iter().map(|(_, event)| event));
            }
            Ok(Err(Error::Gone(cause))) => {
                audit.violations.extend((audit.losses == 0).then_some(cause));
                (start, _) = (LogStart::Oldest, audit.events_read.remove(queue));
            }
            _ => {}
        }
    }
}

async fn read_all(engine: &Engine, queue: &str) -> Vec<Event> {
    let (mut start, mut all) = (LogStart::Oldest, Vec::new());
    loop {
        let page = engine.read_events(&queue.into(), start, 0, &CancellationToken::new()).await.unwrap();
        if page.events.is_empty() {
            return all;
        }
        start = LogStart::After(page.cursor);
        all.extend(page.events.into_iter().map(|(_, event)| event));
    }
}

fn tells_the_story_of(job: &Job, events: &[&Event]) -> bool {
    let count = |event_type| events.iter().filter(|event| event.event_type == event_type).count() as i64;
    // Removing an unfinished job gives no event.
    let has_ending =
        events.last().is_some_and(|last| last.state == Some(job.state)) || (job.is_cancelled() && !job.is_visible());
    has_ending
        && count(EventType::Leased) == job.runs()
        && count(EventType::Retried) == i64::from(job.details().retries)
        && count(EventType::Completed) == i64::from(job.state == State::Completed)
}

pub async fn audit(world: &World, engine: &Engine) -> Vec<String> {
    let mut broken = Vec::new();
    for queue in LOGGED {
        let stored = read_all(engine, queue).await;
        let audit = world.audit.lock();
        let read = audit.events_read.get(queue).map_or(&[][..], |read| read);
        broken.extend(
            (read != stored).then(|| format!("a reader of {queue} has {} of {} events", read.len(), stored.len())),
        );
        for job in audit.jobs.values().filter(|job| job.queue == queue) {
            let events = Vec::from_iter(stored.iter().filter(|event| event.id == job.id));
            broken.extend((!tells_the_story_of(job, &events)).then(|| format!("the log has {events:?} of {job:?}")));
        }
    }
    broken
}
