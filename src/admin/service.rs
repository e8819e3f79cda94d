//! Routes about the node itself.

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Serialize;

use super::ApiState;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Health {
    status: &'static str,
}

/// Whether the server is up. It does not touch the store.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = OK, body = Health)))]
pub async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Info {
    version: &'static str,
    store: &'static str,
    read_only: bool,
    events: bool,
}

/// What this server is, and what it allows.
#[utoipa::path(get, path = "/v1/info", responses((status = OK, body = Info)))]
pub async fn info(api: ApiState) -> Json<Info> {
    let (store, events) = (api.engine.store.name(), api.engine.options.events.enabled);
    Json(Info { version: env!("CARGO_PKG_VERSION"), store, read_only: api.read_only, events })
}

/// Prometheus metrics.
#[utoipa::path(get, path = "/metrics", responses((status = OK, body = String, content_type = "text/plain")))]
pub async fn metrics(api: ApiState) -> impl IntoResponse {
    api.engine.refresh_gauges().await;
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], api.engine.metrics.render())
}
