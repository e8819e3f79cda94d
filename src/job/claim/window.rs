//! The sliding windows by which rate limits count starts.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::clock::Ms;

use crate::job::settings::Limiter;

/// A window keeps about this many entries however high its limit is.
const MOST_ENTRIES: Ms = 512;

/// The recent job starts that a [`Limiter`] counts. The window is stored, so that all workers count the same starts.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Window {
    /// The longest limiter duration that any worker has used with this window. Starts are remembered for this long.
    horizon: Ms,
    starts: VecDeque<(Ms, u32)>,
}

/// How many more jobs may start now, and when that number next grows, if it will.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Room {
    pub starts: usize,
    pub grows_at: Option<Ms>,
}

impl Window {
    pub fn room(&self, limiter: Limiter, now: Ms) -> Room {
        let mut counted = self.counted(limiter.duration.0, now).peekable();
        let grows_at = counted.peek().map(|(expires_at, _)| *expires_at);
        let used: usize = counted.map(|(_, count)| count as usize).sum();
        Room { starts: (limiter.max.0 as usize).saturating_sub(used), grows_at }
    }

    /// The starts that still count under a limit of this duration, each with the time at which it no longer will.
    pub fn counted(&self, duration: Ms, now: Ms) -> impl Iterator<Item = (Ms, u32)> {
        // A start counts for one millisecond more than the duration, since times are rounded down.
        self.starts.iter().map(move |&(at, count)| (at + duration + 1, count)).filter(move |(until, _)| *until > now)
    }

    /// The starts that still count under the longest limit, as [`counted`](Self::counted) gives them.
    pub fn remembered(&self, now: Ms) -> impl Iterator<Item = (Ms, u32)> {
        self.counted(self.horizon, now)
    }

    /// Takes back starts that were recorded at `at`, unless they have been forgotten.
    pub fn withdraw(&mut self, count: u32, at: Ms, now: Ms) {
        let entry = self.starts.iter_mut().find(|start| start.0 >= at).filter(|_| at + self.horizon >= now);
        entry.into_iter().for_each(|(_, sum)| *sum = sum.saturating_sub(count));
    }

    pub fn record(&mut self, limiter: Limiter, count: usize, now: Ms) {
        self.horizon = self.horizon.max(limiter.duration.0);
        self.starts.retain(|&(at, _)| at + self.horizon >= now);
        // In a crowded window, starts that are close together are merged under the later time. A merged start counts
        // for slightly longer, so merging can only make the limit stricter.
        let grain = (self.horizon / MOST_ENTRIES).max(1);
        let is_crowded = self.starts.len() as Ms >= MOST_ENTRIES;
        match self.starts.back_mut() {
            Some((at, sum)) if *at >= now || (is_crowded && *at / grain == now / grain) => {
                (*at, *sum) = (now.max(*at), sum.saturating_add(count as u32));
            }
            _ => self.starts.push_back((now, count as u32)),
        }
    }

    /// When the window's last start is forgotten, so that its record can be deleted.
    pub fn expires_at(&self) -> Ms {
        self.starts.back().map_or(0, |&(at, _)| at + self.horizon + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::{Interval, Whole};

    #[test]
    fn no_window_sees_more_than_max_and_the_record_stays_small() {
        for (seed, max, duration) in [(1, 1, 10), (2, 7, 100), (3, 3_000, 20_000)] {
            let limiter = Limiter { max: Whole(max), duration: Interval(duration) };
            let (mut random, mut window) = (fastrand::Rng::with_seed(seed), Window::default());
            let (mut now, mut starts) = (0, Vec::new());
            while now < duration * 3 {
                now += random.i64(0..6);
                let count = window.room(limiter, now).starts.min(random.usize(1..3));
                if count > 0 {
                    window.record(limiter, count, now);
                    starts.extend(std::iter::repeat_n(now, count));
                }
                assert!(window.starts.len() as Ms <= 2 * MOST_ENTRIES + 2);
            }
            assert!(starts.windows(max as usize + 1).all(|run| run[max as usize] - run[0] > duration));
            assert!(starts.len() >= max as usize * 2, "the limit is also reached");
        }
    }
}
