//! Lets pages of the origins in `api.cors_origins` call the API.

use std::time::Duration;

use axum::Router;
use axum::http::header::RETRY_AFTER;
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};

use crate::config::Origin;

const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(600);

/// A preflight carries no token, so this layer answers it before the guard sees it.
pub fn allow(router: Router, origins: &[Origin]) -> Router {
    if origins.is_empty() {
        return router;
    }
    let layer = CorsLayer::new()
        .allow_origin(Vec::from_iter(origins.iter().filter_map(|origin| origin.0.parse().ok())))
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([RETRY_AFTER])
        .max_age(PREFLIGHT_LIFETIME);
    router.layer(layer)
}
