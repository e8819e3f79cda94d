//! The source of a node's positions, ids and random numbers. The source is seeded, so that a test can reproduce them.

use parking_lot::Mutex;

use super::Text;
use crate::clock::Ms;

/// A job's place in a queue: a time in milliseconds in the high bits, and a counter in the low bits. Positions order
/// jobs without the store's help, exactly within one process and to the millisecond between processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub i64);

const COUNTER_BITS: u32 = 20;

impl Position {
    pub fn first_of(ms: Ms) -> Self {
        Self(ms << COUNTER_BITS)
    }

    /// Recovers the position from an id that [`Moment::id_for`] has made.
    pub fn in_id(id: uuid::Uuid) -> Self {
        let bits = id.as_u128();
        Self(((bits >> 80) << COUNTER_BITS | (bits >> 64 & 0xfff) << 8 | bits >> 54 & 0xff) as i64)
    }

    pub fn ms(self) -> Ms {
        self.0 >> COUNTER_BITS
    }

    pub fn later_by(self, ms: Ms) -> Self {
        Self(self.0 + Self::first_of(ms).0)
    }
}

pub struct IdSource {
    state: Mutex<(Position, fastrand::Rng)>,
    /// An encrypted store's secret, without which nobody can work out the `hash: true` key of some data.
    pub hash_secret: Mutex<Option<Text>>,
}

impl IdSource {
    pub fn seeded(seed: u64) -> Self {
        Self { state: Mutex::new((Position(0), fastrand::Rng::with_seed(seed))), hash_secret: Mutex::default() }
    }

    pub fn random(&self) -> u64 {
        self.state.lock().1.u64(..)
    }

    /// Returns `ms`, moved up or down at random by at most a quarter.
    pub fn jitter(&self, ms: Ms) -> Ms {
        ms + self.state.lock().1.i64(-ms / 4..=ms / 4)
    }

    pub fn at(&self, now: Ms) -> Moment<'_> {
        Moment { now, ids: self }
    }
}

/// All that a rule may know of the outside world: the time, and a source of ids and random numbers.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub now: Ms,
    pub ids: &'a IdSource,
}

impl Moment<'_> {
    pub fn next_position(self) -> Position {
        let (last, random) = &mut *self.ids.state.lock();
        let first = Position::first_of(self.now);
        // A random start makes it rare for two processes to hand out the same position.
        last.0 = if first > *last { first.0 + random.i64(0..1 << (COUNTER_BITS - 1)) } else { last.0 + 1 };
        *last
    }

    /// Makes a version 7 UUID that sorts as `position` does, so that new ids are always added at the end of an index.
    pub fn id_for(self, position: Position) -> uuid::Uuid {
        let (ms, counter) = (position.ms() as u128, (position.0 & ((1 << COUNTER_BITS) - 1)) as u128);
        let random = u128::from(self.ids.random() >> 10);
        let bits = ms << 80 | (counter >> 8) << 64 | (counter & 0xff) << 54 | random;
        uuid::Builder::from_u128(bits)
            .with_version(uuid::Version::SortRand)
            .with_variant(uuid::Variant::RFC4122)
            .into_uuid()
    }
}
