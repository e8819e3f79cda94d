//! Routes about the node itself.

use axum::{Extension, Json};
use serde::Serialize;

use super::problem::Answer;
use super::{ApiState, Identified};
use crate::access::Permission;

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
    /// The caller's name and permissions.
    name: String,
    allow: Vec<Permission>,
    /// The caller's queues, or null for all.
    queues: Option<Vec<String>>,
}

/// What this server is, and what it allows the caller.
#[utoipa::path(get, path = "/v1/info", responses((status = OK, body = Info)))]
pub async fn info(api: ApiState, Extension(access): Identified) -> Answer<Json<Info>> {
    if access.ticket.is_some() {
        access.require(Permission::Read)?;
    }
    Ok(Json(Info {
        version: env!("CARGO_PKG_VERSION"),
        store: api.engine.store_name(),
        read_only: api.read_only,
        events: api.engine.has_events(),
        name: access.name.to_string(),
        allow: Permission::ALL.into_iter().filter(|permission| access.may(*permission)).collect(),
        queues: access.queues().map(|queues| queues.iter().map(ToString::to_string).collect()),
    }))
}
