//! Types for option values, such as durations, dates and names, which are validated as they are deserialised.

use std::fmt;

use arcstr::ArcStr;
use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};

use super::refuse_ambiguity;
use crate::clock::Ms;

const HUNDRED_YEARS: Ms = 36_525 * 24 * 3_600_000;
/// A duration of this many milliseconds or more was probably meant as a timestamp. As a duration this is 31 years. As a
/// timestamp it is in 2001, so every `Date.now()` is above it.
const LOOKS_LIKE_A_MOMENT: f64 = 1e12;
/// A timestamp below this was probably given in seconds, or meant as a duration. In milliseconds this is in 1973, and
/// any realistic count of seconds since the epoch is below it.
const LEAST_MOMENT: f64 = 1e11;

/// A length of time: milliseconds, or text such as `250ms` or `10 minutes`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub Ms);

impl Serialize for Span {
    /// A span of decades is written as text. As a number it would be refused if it were passed back, because it would
    /// look like a timestamp.
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 as f64 >= LOOKS_LIKE_A_MOMENT {
            true => out.collect_str(&format_args!("{}ms", self.0)),
            false => out.serialize_i64(self.0),
        }
    }
}

impl Span {
    fn from_ms(ms: f64) -> Result<Self, String> {
        if (0.0..=HUNDRED_YEARS as f64).contains(&ms) {
            Ok(Self(ms.ceil() as Ms))
        } else {
            Err(format!("a duration must be from 0 to 100 years, got {ms} ms"))
        }
    }

    fn from_number(ms: f64) -> Result<Self, String> {
        let span = Self::from_ms(ms)?;
        refuse_ambiguity(ms >= LOOKS_LIKE_A_MOMENT, || {
            format!(
                "{ms} ms is over 31 years, and looks like a moment. Pass how long to wait, or a Date where one is taken"
            )
        })
        .map(|()| span)
    }

    fn above_zero(self) -> Result<Ms, String> {
        if self.0 > 0 { Ok(self.0) } else { Err("the duration must be more than 0".into()) }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        if let Ok(ms) = text.trim().parse() {
            return Self::from_number(ms);
        }
        refuse_ambiguity(text.split(|it: char| !it.is_alphabetic()).any(|unit| unit == "M"), || {
            format!("the M in {:?} could mean minutes or months; write min or months", super::cut(text, 80))
        })?;
        let spelled = text.to_lowercase().replace("milliseconds", "ms").replace("millisecond", "ms");
        match humantime::parse_duration(&spelled) {
            Ok(duration) => Self::from_ms(duration.as_nanos() as f64 / 1e6),
            Err(_) => Err(format!(
                "{:?} is not a duration; use milliseconds, or text such as \"250ms\", \"5s\" or \"10 minutes\"",
                super::cut(text, 80)
            )),
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        match source.deserialize_any(ScalarVisitor("a duration"))? {
            Scalar::Number(ms) => Self::from_number(ms),
            Scalar::Text(text) => Self::parse(&text),
        }
        .map_err(de::Error::custom)
    }
}

/// A [`Span`] to wait before something starts. A negative number, which `when - Date.now()` can produce, means no
/// delay.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Delay(pub Ms);

impl Delay {
    fn of(given: Scalar) -> Result<Self, String> {
        match given {
            Scalar::Number(ms) => Span::from_number(ms.max(0.0)),
            Scalar::Text(text) => Span::parse(&text),
        }
        .map(|span| Self(span.0))
    }

    /// For a delay that users copy from a `Retry-After` header, where bare digits mean seconds.
    pub fn with_unit_if_text<'de, D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        match source.deserialize_any(ScalarVisitor("a duration"))? {
            Scalar::Text(text) if let Ok(digits) = text.trim().parse::<f64>() => Err(format!(
                "'{digits}' could be seconds, as in Retry-After, or milliseconds. Write '{digits}s' or '{digits}ms'"
            )),
            given => Self::of(given),
        }
        .map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Delay {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Self::of(source.deserialize_any(ScalarVisitor("a duration"))?).map_err(de::Error::custom)
    }
}

/// A [`Span`] that is not zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Period(pub Ms);

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Span::deserialize(source)?.above_zero().map(Self).map_err(de::Error::custom)
    }
}

/// The [`Period`] between repetitions. Nobody passes a timestamp as an interval, so a large number is not ambiguous
/// here.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval(pub Ms);

impl<'de> Deserialize<'de> for Interval {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        match source.deserialize_any(ScalarVisitor("a duration"))? {
            Scalar::Number(ms) => Span::from_ms(ms),
            Scalar::Text(text) => Span::parse(&text),
        }
        .and_then(Span::above_zero)
        .map(Self)
        .map_err(de::Error::custom)
    }
}

/// A moment: an ISO 8601 date, or milliseconds since the epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instant(pub Ms);

impl Instant {
    pub fn iso(self) -> String {
        let moment = chrono::DateTime::from_timestamp_millis(self.0).unwrap_or_default();
        moment.to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
    }
}

impl Serialize for Instant {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&self.iso())
    }
}

impl<'de> Deserialize<'de> for Instant {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        const YEAR_10000: f64 = 253_402_300_800_000.0;
        let ms = match source.deserialize_any(ScalarVisitor("a date"))? {
            Scalar::Number(ms) => {
                let cause =
                    || format!("{ms} looks like seconds or a duration; pass a Date, or milliseconds since 1970");
                refuse_ambiguity(ms > 0.0 && ms < LEAST_MOMENT, cause).map_err(de::Error::custom)?;
                // A time before 1970 is clamped to 0, since both are simply in the past.
                Some(ms.max(0.0))
            }
            Scalar::Text(text) => {
                chrono::DateTime::parse_from_rfc3339(&text).ok().map(|at| at.timestamp_millis() as f64)
            }
        };
        ms.filter(|ms| (0.0..YEAR_10000).contains(ms)).map(|ms| Self(ms as Ms)).ok_or_else(|| {
            de::Error::custom("expected a date from the years 1970 to 9999, such as 2030-01-31T09:00:00Z")
        })
    }
}

/// An [`Instant`], or text such as `8h` for that long ago.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    At(Ms),
    Ago(Ms),
}

impl When {
    pub fn at(self, now: Ms) -> Ms {
        match self {
            Self::At(moment) => moment,
            Self::Ago(span) => (now - span).max(0),
        }
    }
}

impl<'de> Deserialize<'de> for When {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        const EXPECTED: &str = r#"a date such as 2030-01-31T09:00:00Z, or a duration such as "8h""#;
        let at =
            |ms: f64| Instant::deserialize(de::value::F64Deserializer::<D::Error>::new(ms)).ok().filter(|_| ms >= 0.0);
        let moment = match source.deserialize_any(ScalarVisitor(EXPECTED))? {
            Scalar::Number(ms) => at(ms),
            Scalar::Text(text) => match (text.trim().parse::<f64>(), Span::parse(&text)) {
                (Ok(ms), _) => at(ms),
                (_, Ok(span)) => return Ok(Self::Ago(span.0)),
                (_, Err(cause)) if super::as_stored(|| Span::parse(&text)).is_ok() => {
                    return Err(de::Error::custom(cause));
                }
                _ => Instant::deserialize(de::value::StringDeserializer::<D::Error>::new(text)).ok(),
            },
        };
        moment.map(|moment| Self::At(moment.0)).ok_or_else(|| de::Error::custom(format!("expected {EXPECTED}")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Whole<const MIN: u32, const MAX: u32>(pub u32);

pub type Positive = Whole<1, { i32::MAX as u32 }>;
pub type Priority = Whole<0, { i32::MAX as u32 }>;

impl<'de, const MIN: u32, const MAX: u32> Deserialize<'de> for Whole<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        // `deserialize_f64`, unlike `deserialize_any`, lets the reader convert text from an environment variable or a
        // URL to a number.
        let number = match source.deserialize_f64(ScalarVisitor("a number"))? {
            Scalar::Number(number) => number,
            Scalar::Text(text) => return Err(de::Error::invalid_type(de::Unexpected::Str(&text), &"a number")),
        };
        if number.fract() == 0.0 && (f64::from(MIN)..=f64::from(MAX)).contains(&number) {
            Ok(Self(number as u32))
        } else {
            Err(de::Error::custom(format!("expected a whole number from {MIN} to {MAX}, got {number}")))
        }
    }
}

/// Text that passes [`check_name`](super::check_name).
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Name(pub ArcStr);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let name = String::deserialize(source)?;
        super::name_fault(&name).map_or(Ok(Self(name.into())), |fault| Err(de::Error::custom(fault)))
    }
}

/// A list. It may also be given as comma-separated text, as it is in an environment variable.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_any(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(|item| T::deserialize(de::value::StrDeserializer::new(item))).collect::<Result<_, E>>().map(Self)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Self)
    }
}

enum Scalar {
    Number(f64),
    Text(String),
}

/// A visitor that accepts a number or a string. Its field describes the expected value, for the error about any other
/// type.
struct ScalarVisitor(&'static str);

impl Visitor<'_> for ScalarVisitor {
    type Value = Scalar;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.0)
    }

    fn visit_f64<E>(self, number: f64) -> Result<Scalar, E> {
        Ok(Scalar::Number(number))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Scalar, E> {
        Ok(Scalar::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Scalar, E> {
        Ok(Scalar::Number(number as f64))
    }

    fn visit_str<E>(self, text: &str) -> Result<Scalar, E> {
        Ok(Scalar::Text(text.into()))
    }
}

/// Text that may hold a password or a token, and so appears in no message.
#[derive(Clone, PartialEq, Serialize)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("(hidden)")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        // YAML reads `0123` as 123, so taking a number would quietly change the secret.
        match source.deserialize_any(ScalarVisitor("text")) {
            Ok(Scalar::Text(text)) => Ok(Self(text)),
            _ => Err(de::Error::invalid_type(
                de::Unexpected::Other("nothing, or another kind of value"),
                &"text; put it in quotes",
            )),
        }
    }
}
