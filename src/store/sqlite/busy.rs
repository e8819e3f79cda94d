//! Waiting for the file's write lock. SQLite keeps no line of waiters: whoever tries first after a commit
//! gets it. So a writer's odds are in how often it tries, and one that has waited long must try most often.

use std::cell::Cell;
use std::thread::sleep;
use std::time::{Duration, Instant};

const OFTEN: Duration = Duration::from_micros(100);
const SELDOM: Duration = Duration::from_millis(1);
/// Most commits are over by then.
const BRIEF: Duration = Duration::from_millis(3);
const OVERDUE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(15);

/// The busy handler. SQLite's own backs off to 100 ms, and so loses every race against a busy neighbour.
pub fn wait_for_lock(tries: i32) -> bool {
    thread_local!(static SINCE: Cell<Instant> = Cell::new(Instant::now()));
    if tries == 0 {
        SINCE.set(Instant::now());
    }
    wait_to_retry(SINCE.get())
}

/// Returns whether to try again.
pub fn wait_to_retry(since: Instant) -> bool {
    pause_after(since.elapsed()).map(sleep).is_some()
}

/// `None` once it is time to give up.
fn pause_after(waited: Duration) -> Option<Duration> {
    let gives_way = (BRIEF..OVERDUE).contains(&waited);
    (waited < PATIENCE).then_some(if gives_way { SELDOM } else { OFTEN })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_whose_lease_is_at_stake_has_better_odds_than_one_that_came_later() {
        let pause = |ms| pause_after(Duration::from_millis(ms)).unwrap();
        for long in [200, 1_000, 14_000] {
            assert!((0..long).all(|shorter| pause(long) <= pause(shorter)));
            assert!(pause(long) * 10 <= pause(20));
        }
    }

    #[test]
    fn a_writer_gives_up_on_a_frozen_one() {
        assert_eq!(pause_after(Duration::from_secs(15)), None);
    }
}
