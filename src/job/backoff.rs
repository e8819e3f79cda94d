//! The `backoff` option, which decides how long a job or a step waits before its next attempt.

use serde::Deserialize;

use super::IdSource;
use crate::clock::{Ms, doubling};
use crate::input::Span;
use crate::{Error, Result};

const LONGEST_EXPONENTIAL: Ms = 24 * 3_600_000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a type and a delay")]
pub struct Backoff {
    #[serde(rename = "type")]
    curve: Curve,
    delay: Option<Span>,
    /// The delays that a custom strategy returned for the first failures, in order. The last delay also applies to
    /// every later failure.
    delays: Option<Vec<Span>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Curve {
    Fixed,
    Exponential,
    Custom,
}

impl Backoff {
    pub(super) fn exponential(delay: Ms) -> Self {
        Self { curve: Curve::Exponential, delay: Some(Span(delay)), delays: None }
    }

    pub(super) fn check(&self) -> Result<()> {
        let fault = match (self.curve, self.delay, &self.delays) {
            (Curve::Custom, _, None) => "the custom type needs a customStrategy",
            (Curve::Fixed | Curve::Exponential, _, Some(_)) => "only the custom type takes a customStrategy",
            (Curve::Fixed | Curve::Exponential, None, _) => "it needs a delay",
            _ => return Ok(()),
        };
        Err(Error::Type(format!("Invalid backoff: {fault}")))
    }

    /// The wait after the given number of failures, counted from 1.
    pub(super) fn after(&self, failures: u32, ids: &IdSource) -> Ms {
        let delay = self.delay.map_or(0, |delay| delay.0);
        match self.curve {
            Curve::Fixed => delay,
            Curve::Exponential => ids.jitter(doubling(delay, LONGEST_EXPONENTIAL, failures)).min(LONGEST_EXPONENTIAL),
            Curve::Custom => {
                let delays = self.delays.as_deref().unwrap_or_default();
                delays.get(failures as usize - 1).or(delays.last()).map_or(0, |delay| delay.0)
            }
        }
    }
}
