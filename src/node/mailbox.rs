//! Messages for JavaScript, in order, and the pacing that keeps its event loop turning.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use napi::Env;
use parking_lot::{Mutex, MutexGuard};

use super::doorbell::Doorbell;
use crate::clock::Ms;

/// Well under the longest string that V8 can make.
const MOST_CHUNK_BYTES: usize = 32 << 20;
/// The pump runs this long before it checks whether the loop is turning, and this long again before it stops for it.
const HALF_SLICE: Duration = Duration::from_micros(500);

pub struct Mailbox(Mutex<Inner>);

struct Inner {
    /// Each is a JSON array that lacks its closing bracket.
    chunks: VecDeque<Vec<u8>>,
    /// JavaScript is coming, so there is no need to ring.
    is_expected: bool,
    unanswered_since: Option<Instant>,
    pace: Pace,
    /// `None` once the environment is shutting down.
    bells: Option<Bells>,
}

struct Bells {
    messages: Doorbell,
    /// Node answers one bell's rings back to back, so only an answer to another shows that the loop
    /// has moved on. Unlike a timer, this cannot be faked by a test framework.
    turn: Doorbell,
}

#[derive(Clone, Copy)]
enum Pace {
    Free { since: Instant },
    Checking { since: Instant },
    Yielding,
}

impl Mailbox {
    pub fn new(env: &Env, on_ring: napi::sys::napi_value) -> napi::Result<Arc<Self>> {
        let pace = Pace::Free { since: Instant::now() };
        let inner = Inner { chunks: VecDeque::new(), is_expected: false, unanswered_since: None, pace, bells: None };
        let mailbox = Arc::new(Self(Mutex::new(inner)));
        let weak: Weak<Self> = Arc::downgrade(&mailbox);
        // Bells are answered in the order in which they were made, and this one is the more urgent.
        let messages = Doorbell::for_function(env, on_ring)?;
        let turn =
            Doorbell::for_closure(env, on_ring, move || drop(weak.upgrade().inspect(|mailbox| mailbox.turned())))?;
        mailbox.0.lock().bells = Some(Bells { messages, turn });
        Ok(mailbox)
    }

    /// `write` appends one JSON value, with no line break. Each has a line, so that a bad one can be told from the rest.
    pub fn post(&self, write: impl FnOnce(&mut Vec<u8>)) {
        let mut inner = self.0.lock();
        if inner.bells.is_none() {
            return;
        }
        match inner.chunks.back_mut().filter(|chunk| chunk.len() < MOST_CHUNK_BYTES) {
            Some(chunk) => {
                chunk.extend(b",\n");
                write(chunk);
            }
            None => {
                let mut chunk = Vec::with_capacity(512);
                chunk.push(b'[');
                write(&mut chunk);
                inner.chunks.push_back(chunk);
            }
        }
        inner.ring_once();
    }

    /// Runs `work`, then takes the next messages as a JSON array, if there are any. While it is the
    /// event loop's turn, it returns an empty text instead.
    pub fn pull(&self, work: impl FnOnce()) -> Option<Vec<u8>> {
        let mut inner = self.0.lock();
        (inner.is_expected, inner.unanswered_since) = (true, None);
        MutexGuard::unlocked(&mut inner, work);
        if !inner.chunks.is_empty() && !inner.may_run() {
            return Some(Vec::new());
        }
        inner.is_expected = false;
        let mut chunk = inner.chunks.pop_front()?;
        if !inner.chunks.is_empty() {
            inner.ring_once();
        }
        chunk.push(b']');
        Some(chunk)
    }

    /// When it says no, the bell rings once the event loop has had its turn.
    pub fn may_run(&self) -> bool {
        self.0.lock().may_run()
    }

    pub fn ring(&self) {
        self.0.lock().ring_once();
    }

    pub fn probe(&self) {
        let mut inner = self.0.lock();
        inner.unanswered_since.get_or_insert_with(Instant::now);
        inner.ring_once();
    }

    pub fn blocked_for(&self) -> Ms {
        self.0.lock().unanswered_since.map_or(0, |since| since.elapsed().as_millis() as Ms)
    }

    pub fn keep_alive(&self, env: &Env, is_held: bool) -> napi::Result<()> {
        self.0.lock().bells.as_ref().map_or(Ok(()), |bells| bells.messages.keep_alive(env, is_held))
    }

    pub fn shut(&self) {
        self.0.lock().bells = None;
    }

    fn turned(&self) {
        let mut inner = self.0.lock();
        if let Pace::Yielding = std::mem::replace(&mut inner.pace, Pace::Free { since: Instant::now() }) {
            inner.is_expected = false;
            inner.ring_once();
        }
    }
}

impl Inner {
    fn ring_once(&mut self) {
        if let (false, Some(bells)) = (std::mem::replace(&mut self.is_expected, true), &self.bells) {
            bells.messages.ring();
        }
    }

    fn may_run(&mut self) -> bool {
        let now = Instant::now();
        match self.pace {
            Pace::Free { since } if now - since > HALF_SLICE => {
                self.pace = Pace::Checking { since: now };
                self.bells.iter().for_each(|bells| bells.turn.ring());
            }
            Pace::Checking { since } if now - since > HALF_SLICE => self.pace = Pace::Yielding,
            _ => {}
        }
        !matches!(self.pace, Pace::Yielding)
    }
}
