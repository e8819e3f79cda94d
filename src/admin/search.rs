//! Routes that find jobs, and that act on all that a filter takes.

use axum::Json;
use axum::body::Bytes;
use axum::extract::Path;
use axum::response::Response;
use axum_extra::extract::Query;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use super::jobs::{JobPage, depth_of, page_size};
use super::problem::Answer;
use super::queues::InQueue;
use super::{ApiState, NoQuery};
use crate::Error;
use crate::engine::BulkAction;
use crate::input::{self, Source, given};
use crate::job::filter::FilterOptions;
use crate::store::Depth;

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filtering {
    /// Repeats. A job state, or `cancelled`, which `failed` then leaves out.
    #[serde(default)]
    state: Vec<String>,
    #[serde(default, deserialize_with = "given")]
    name: Option<String>,
    #[serde(default, deserialize_with = "given")]
    group: Option<String>,
    /// When a finished job ended, or any other was added: a date, or a duration for that long ago.
    #[serde(default, deserialize_with = "given")]
    since: Option<String>,
    #[serde(default, deserialize_with = "given")]
    until: Option<String>,
    /// Looked for in the id, the data and the error, in any letter case.
    #[serde(default, deserialize_with = "given")]
    text: Option<String>,
    /// For a search, from 1 to 1,000 and 50 by default. For an action, the most jobs that it changes.
    #[serde(default, deserialize_with = "given")]
    limit: Option<usize>,
    /// For a search or a count, the `nextCursor` of the answer before.
    cursor: Option<String>,
    /// For a search, `false` leaves out data, results, logs, attempts and child ids.
    payloads: Option<bool>,
}

/// Reads a query's values as JavaScript's options are read, without those that were not given.
pub(super) fn options<T: serde::de::DeserializeOwned>(mut values: serde_json::Value) -> crate::Result<T> {
    values.as_object_mut().into_iter().for_each(|values| values.retain(|_, value| !value.is_null()));
    input::decode(values, Source::Code)
}

impl Filtering {
    fn filter(&self) -> crate::Result<FilterOptions> {
        let Self { state, name, group, since, until, text, .. } = self;
        let states = Some(state).filter(|states| !states.is_empty());
        options(json!({ "states": states, "name": name, "group": group, "since": since, "until": until, "text": text }))
    }
}

/// One bounded step of a search. A page may be short, or empty, before the end.
#[utoipa::path(get, path = "/v1/queues/{queue}/search", params(InQueue, Filtering), responses((status = OK, body = JobPage)))]
pub async fn find_jobs(api: ApiState, Path(at): Path<InQueue>, Query(asked): Query<Filtering>) -> Answer<Response> {
    let (page, depth) = ((asked.cursor.as_deref(), page_size(asked.limit, 50)?), depth_of(asked.payloads));
    let jobs = api.engine.find_jobs(at.queue.into(), asked.filter()?, page, depth).await?;
    Ok(JobPage::respond(&jobs.found, depth, jobs.cursor))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartialCount {
    count: u64,
    next_cursor: Option<String>,
}

/// One bounded step of counting what a filter takes. The steps add up.
#[utoipa::path(get, path = "/v1/queues/{queue}/count", params(InQueue, Filtering), responses((status = OK, body = PartialCount)))]
pub async fn count_jobs(
    api: ApiState,
    Path(at): Path<InQueue>,
    Query(asked): Query<Filtering>,
) -> Answer<Json<PartialCount>> {
    let count = api.engine.count_matches(at.queue.into(), asked.filter()?, asked.cursor.as_deref()).await?;
    Ok(Json(PartialCount { count: count.found, next_cursor: count.cursor }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Locating {
    /// An id, or the end of one. Without it nothing is found.
    id: Option<String>,
    cursor: Option<String>,
}

/// The jobs of all queues that have this id, or else those whose id ends with it, without their payloads.
#[utoipa::path(get, path = "/v1/jobs", params(Locating), responses((status = OK, body = JobPage)))]
pub async fn locate_jobs(api: ApiState, Query(asked): Query<Locating>) -> Answer<Response> {
    let Some(id) = asked.id else { return Ok(JobPage::respond(&[], Depth::Outline, None)) };
    let jobs = api.engine.locate(id.into(), asked.cursor.as_deref()).await?;
    Ok(JobPage::respond(&jobs.found, Depth::Outline, jobs.cursor))
}

#[derive(Serialize, ToSchema)]
pub struct Changed {
    count: usize,
}

async fn act(api: ApiState, at: InQueue, action: BulkAction, asked: Filtering, body: &[u8]) -> Answer<Json<Changed>> {
    if !matches!(body.trim_ascii(), b"" | b"{}") {
        return Err(Error::Type("Invalid body: the filter goes in the query".into()).into());
    }
    if asked.cursor.is_some() || asked.payloads.is_some() {
        return Err(Error::Type("Invalid query: cursor and payloads are for a search".into()).into());
    }
    Ok(Json(Changed { count: api.engine.bulk(at.queue.into(), action, asked.filter()?, asked.limit).await? }))
}

/// Retries all failed jobs but the cancelled ones.
#[utoipa::path(post, path = "/v1/queues/{queue}/retry", params(InQueue), responses((status = OK, body = Changed)))]
pub async fn retry_failed(api: ApiState, _: NoQuery, Path(at): Path<InQueue>) -> Answer<Json<Changed>> {
    act(api, at, BulkAction::Retry, Filtering::default(), b"").await
}

/// Retries the jobs that a filter takes: by default all failed ones but the cancelled.
#[utoipa::path(post, path = "/v1/queues/{queue}/bulk/retry", params(InQueue, Filtering), responses((status = OK, body = Changed)))]
pub async fn retry_jobs(
    api: ApiState,
    Path(at): Path<InQueue>,
    Query(asked): Query<Filtering>,
    body: Bytes,
) -> Answer<Json<Changed>> {
    act(api, at, BulkAction::Retry, asked, &body).await
}

/// Cancels the jobs that a filter takes: by default all unfinished ones.
#[utoipa::path(post, path = "/v1/queues/{queue}/bulk/cancel", params(InQueue, Filtering), responses((status = OK, body = Changed)))]
pub async fn cancel_jobs(
    api: ApiState,
    Path(at): Path<InQueue>,
    Query(asked): Query<Filtering>,
    body: Bytes,
) -> Answer<Json<Changed>> {
    act(api, at, BulkAction::Cancel, asked, &body).await
}

/// Removes the jobs that a filter takes: by default all.
#[utoipa::path(post, path = "/v1/queues/{queue}/bulk/remove", params(InQueue, Filtering), responses((status = OK, body = Changed)))]
pub async fn remove_jobs(
    api: ApiState,
    Path(at): Path<InQueue>,
    Query(asked): Query<Filtering>,
    body: Bytes,
) -> Answer<Json<Changed>> {
    act(api, at, BulkAction::Remove, asked, &body).await
}
