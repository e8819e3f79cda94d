//! Reading a request, and the parts that many requests share.

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use utoipa::ToSchema;

use super::Operation;
use crate::input::{self, Source, Whole};
use crate::job::{Json, Seq, Target};
use crate::store::Depth;
use crate::{Error, Result};

pub const MOST_PER_PAGE: usize = 1_000;

pub(super) type PageSize = Whole<1, { MOST_PER_PAGE as u32 }>;
pub(super) type Index = Whole<0, { u32::MAX }>;

/// A request's fields as a transport has collected them, before validation. A [`Content`] field holds its JSON text as
/// a string.
pub type Fields = serde_json::Map<String, Value>;

pub fn read_request<O: Operation>(fields: Fields, source: Source) -> Result<O> {
    // Users pass the fields of `job` and `filter` at the top level, so an error message must not mention that nesting.
    let flatten = |message: String| {
        ["Invalid job.", "Invalid filter."].iter().fold(message, |text, nested| text.replace(nested, "Invalid "))
    };
    input::decode(fields.into(), source).map_err(|error| error.reword_invalid_input(flatten))
}

/// A user's own JSON, such as a job's data. It stays text from end to end, because parsing it would round large
/// integers and refuse lone surrogates.
#[derive(Default)]
pub struct Content(pub Json);

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Json::checked(&String::deserialize(source)?).map(Self).map_err(de::Error::custom)
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobRef {
    pub queue: String,
    pub id: String,
    /// A JavaScript `Job` passes its row's `seq`, so that it never acts on a later job that has reused the same id.
    #[schema(ignore)]
    pub seq: Option<Seq>,
}

impl From<JobRef> for Target {
    fn from(JobRef { queue, id, seq }: JobRef) -> Self {
        Self { queue: queue.into(), id: id.into(), seq }
    }
}

pub(super) fn depth_of(has_payloads: bool) -> Depth {
    if has_payloads { Depth::Whole } else { Depth::Outline }
}

pub(super) fn size_of_page(limit: Option<PageSize>, default: usize) -> usize {
    limit.map_or(default, |limit| limit.0 as usize)
}

/// How long a request may wait for something to answer with.
pub(super) fn length_of_wait(wait: Option<crate::input::Span>) -> Result<crate::clock::Ms> {
    match wait.map_or(0, |wait| wait.0) {
        wait @ ..=3_600_000 => Ok(wait),
        _ => Err(Error::Range("Invalid wait: it must be at most an hour".into())),
    }
}
