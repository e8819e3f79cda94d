//! When a schedule ticks.

use chrono_tz::Tz;
use croner::parser::{CronParser, FixedTimeRule};

use crate::clock::Ms;
use crate::input::{self, cut};
use crate::job::Repeat;
use crate::{Error, Result};

pub enum Recurrence {
    Every(Ms),
    Cron(Box<croner::Cron>, Tz),
}

impl Recurrence {
    pub fn of(repeat: &Repeat) -> Result<Self> {
        let zone = repeat.tz.as_deref().map_or(Ok(Tz::UTC), |name| {
            Tz::from_str_insensitive(name).map_err(|_| {
                Error::Range(format!("Invalid timezone {:?}: use an IANA name such as \"Europe/Paris\"", cut(name, 80)))
            })
        })?;
        match (&repeat.cron, repeat.every) {
            (None, Some(input::Period(every))) => Ok(Self::Every(every)),
            (Some(pattern), None) => {
                // With this rule `30 1,13 * * *` names times of day too, so a clock change never doubles it.
                let parser =
                    CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build();
                let refuse = |error| Error::Range(format!("Invalid cron pattern {:?}: {error}", cut(pattern, 80)));
                Ok(Self::Cron(Box::new(parser.parse(pattern).map_err(refuse)?), zone))
            }
            _ => Err(Error::Type("Invalid repeat: it needs either cron or every, and not both".into())),
        }
    }

    /// The first tick later than `moment`. An interval counts from `tick`, so that lateness does not add up.
    pub fn after(&self, tick: Ms, moment: Ms) -> Option<Ms> {
        match self {
            Self::Every(every) => Some(tick + ((moment - tick) / every + 1) * every),
            Self::Cron(cron, zone) => {
                let from = chrono::DateTime::from_timestamp(moment.div_euclid(1000), 0)?.with_timezone(zone);
                cron.find_next_occurrence(&from, false).ok().map(|next| next.timestamp_millis())
            }
        }
    }
}
