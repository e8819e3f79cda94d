//! Routes about how queues are doing: their trouble, history, failures, groups and workers.

use axum::Json;
use axum::extract::Path;
use axum_extra::extract::Query;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::{IntoParams, ToSchema};

use super::ApiState;
use super::jobs::page_size;
use super::problem::Answer;
use super::queues::InQueue;
use super::search::options;
use crate::engine::operations::{FailureInfo, GroupInfo, HistoryStep, Overview, WorkerInfo};
use crate::input::{Instant, When};

#[derive(Serialize, ToSchema)]
pub struct Overviews {
    /// By the store's clock.
    #[schema(value_type = String, format = DateTime)]
    now: Instant,
    queues: Vec<Overview>,
}

/// All queues, with the signs of trouble.
#[utoipa::path(get, path = "/v1/overview", responses((status = OK, body = Overviews)))]
pub async fn list_overviews(api: ApiState) -> Answer<Json<Overviews>> {
    Ok(Json(Overviews { queues: api.engine.overviews(None).await?, now: Instant(api.engine.store.now()) }))
}

/// One queue, with the signs of trouble.
#[utoipa::path(get, path = "/v1/queues/{queue}/overview", params(InQueue), responses((status = OK, body = Overview)))]
pub async fn get_overview(api: ApiState, Path(at): Path<InQueue>) -> Answer<Json<Option<Overview>>> {
    Ok(Json(api.engine.overviews(Some(at.queue.into())).await?.pop()))
}

#[derive(Deserialize, Serialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Steps {
    /// A date, or a duration for that long ago; `1h` by default.
    since: Option<String>,
    until: Option<String>,
    /// A whole number of minutes, such as `5m`.
    step: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct QueueHistory {
    steps: Vec<HistoryStep>,
}

/// What happened in a queue, oldest first.
#[utoipa::path(get, path = "/v1/queues/{queue}/history", params(InQueue, Steps), responses((status = OK, body = QueueHistory)))]
pub async fn get_history(
    api: ApiState,
    Path(at): Path<InQueue>,
    Query(mut range): Query<Steps>,
) -> Answer<Json<QueueHistory>> {
    range.since.get_or_insert("1h".into());
    Ok(Json(QueueHistory { steps: api.engine.timeline(at.queue.into(), options(json!(range))?).await? }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Since {
    /// A date, or a duration for that long ago; `1h` by default.
    #[param(value_type = Option<String>)]
    since: Option<When>,
}

#[derive(Serialize, ToSchema)]
pub struct Failures {
    failures: Vec<FailureInfo>,
}

/// Recent failed attempts by error, those that were retried included.
#[utoipa::path(get, path = "/v1/queues/{queue}/failures", params(InQueue, Since), responses((status = OK, body = Failures)))]
pub async fn list_failures(
    api: ApiState,
    Path(at): Path<InQueue>,
    Query(asked): Query<Since>,
) -> Answer<Json<Failures>> {
    Ok(Json(Failures { failures: api.engine.failures(at.queue.into(), asked.since).await? }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// From 1 to 1,000; 100 by default.
    limit: Option<usize>,
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Groups {
    groups: Vec<GroupInfo>,
    next_cursor: Option<String>,
}

/// The groups that have a waiting or an active job, or a pause, by id.
#[utoipa::path(get, path = "/v1/queues/{queue}/groups", params(InQueue, Paging), responses((status = OK, body = Groups)))]
pub async fn list_groups(api: ApiState, Path(at): Path<InQueue>, Query(page): Query<Paging>) -> Answer<Json<Groups>> {
    let groups =
        api.engine.list_groups(at.queue.into(), page.cursor.map(Into::into), page_size(page.limit, 100)?).await?;
    Ok(Json(Groups { groups: groups.found, next_cursor: groups.cursor }))
}

#[derive(Serialize, ToSchema)]
pub struct Workers {
    workers: Vec<WorkerInfo>,
}

/// The live workers of all nodes.
#[utoipa::path(get, path = "/v1/workers", responses((status = OK, body = Workers)))]
pub async fn list_workers(api: ApiState) -> Answer<Json<Workers>> {
    Ok(Json(Workers { workers: api.engine.list_workers().await? }))
}
