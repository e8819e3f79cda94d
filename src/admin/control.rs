//! Routes about pauses and stored settings.

use axum::Json;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use axum_extra::extract::Query;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::problem::Answer;
use super::queues::InQueue;
use super::{ApiState, NoQuery};
use crate::Error;
use crate::engine::{PauseInfo, Scope};
use crate::input::{Span, given};

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Pausing {
    /// Only the jobs of this name, rather than the whole queue.
    #[serde(default, deserialize_with = "given")]
    job_name: Option<String>,
    /// Only the jobs of this group.
    #[serde(default, deserialize_with = "given")]
    group: Option<String>,
    /// For a pause, the duration after which it ends by itself.
    #[serde(default, rename = "for", deserialize_with = "given")]
    duration: Option<String>,
}

impl Pausing {
    fn scope(&self) -> crate::Result<Scope> {
        Scope::of(self.job_name.as_deref().map(Into::into), self.group.as_deref().map(Into::into))
    }
}

/// Stops workers from claiming. Running jobs go on.
#[utoipa::path(post, path = "/v1/queues/{queue}/pause", params(InQueue, Pausing), responses((status = NO_CONTENT)))]
pub async fn pause_queue(api: ApiState, Path(at): Path<InQueue>, Query(asked): Query<Pausing>) -> Answer<StatusCode> {
    let duration = asked.duration.as_deref().map(Span::parse).transpose();
    let duration = duration.map_err(|fault| Error::Range(format!("Invalid for: {fault}")))?;
    api.engine.pause(at.queue.into(), asked.scope()?, duration.map(|span| span.0)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Undoes a pause.
#[utoipa::path(post, path = "/v1/queues/{queue}/resume", params(InQueue, Pausing), responses((status = NO_CONTENT)))]
pub async fn resume_queue(api: ApiState, Path(at): Path<InQueue>, Query(asked): Query<Pausing>) -> Answer<StatusCode> {
    if asked.duration.is_some() {
        return Err(Error::Type("Invalid for: only a pause takes it".into()).into());
    }
    api.engine.resume(at.queue.into(), asked.scope()?).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Serialize, ToSchema)]
pub struct Pauses {
    pauses: Vec<PauseInfo>,
}

/// The pauses in force. That of the whole queue has neither a name nor a group.
#[utoipa::path(get, path = "/v1/queues/{queue}/pauses", params(InQueue), responses((status = OK, body = Pauses)))]
pub async fn list_pauses(api: ApiState, Path(at): Path<InQueue>) -> Answer<Json<Pauses>> {
    Ok(Json(Pauses { pauses: api.engine.list_pauses(at.queue.into()).await? }))
}

fn read_change(body: &[u8]) -> crate::Result<Value> {
    serde_json::from_slice(body).map_err(|error| Error::Type(format!("Invalid JSON body: {error}")))
}

/// The queue's stored settings, with durations in milliseconds.
#[utoipa::path(get, path = "/v1/queues/{queue}/settings", params(InQueue), responses((status = OK, body = Object)))]
pub async fn get_settings(api: ApiState, Path(at): Path<InQueue>) -> Answer<Json<Value>> {
    Ok(Json(api.engine.settings(Some(at.queue.into())).await?))
}

/// Merges a change into the queue's settings. A null clears.
#[utoipa::path(patch, path = "/v1/queues/{queue}/settings", params(InQueue), request_body = Object, responses((status = OK, body = Object)))]
pub async fn configure_queue(api: ApiState, _: NoQuery, Path(at): Path<InQueue>, body: Bytes) -> Answer<Json<Value>> {
    Ok(Json(api.engine.configure(Some(at.queue.into()), read_change(&body)?).await?))
}

/// The retention of the queues that set none.
#[utoipa::path(get, path = "/v1/settings", responses((status = OK, body = Object)))]
pub async fn get_store_settings(api: ApiState) -> Answer<Json<Value>> {
    Ok(Json(api.engine.settings(None).await?))
}

/// Merges a change into the store's settings. A null clears.
#[utoipa::path(patch, path = "/v1/settings", request_body = Object, responses((status = OK, body = Object)))]
pub async fn configure_store(api: ApiState, _: NoQuery, body: Bytes) -> Answer<Json<Value>> {
    Ok(Json(api.engine.configure(None, read_change(&body)?).await?))
}
