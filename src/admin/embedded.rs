//! The Admin API and the dashboard inside an application, whose own login guards them.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::LOCATION;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Router, middleware};
use serde::Deserialize;
use tokio_util::sync::{CancellationToken, DropGuard};
use tower::ServiceExt;

use super::guard::{self, Guard};
use super::problem::{self, Problem};
use super::{Assets, api_router, dashboard};
use crate::engine::Engine;
use crate::{Error, Result};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct HandlerOptions {
    base_path: String,
    read_only: bool,
}

impl HandlerOptions {
    /// As a URL spells it, without its last slash.
    pub fn base_path(&self) -> Result<String> {
        let path = &self.base_path;
        let is_path = path.is_empty() || (path.starts_with('/') && !path.contains(['?', '#']));
        let url = url::Url::parse(&format!("http://host{path}")).ok().filter(|_| is_path);
        let url = url.ok_or_else(|| Error::Range("Invalid basePath: expected a path such as /ops".into()))?;
        Ok(url.path().trim_end_matches('/').into())
    }
}

/// Dropping it ends its streams.
pub struct Handler {
    router: Router,
    base_path: String,
    _closing: DropGuard,
}

impl Handler {
    pub fn new(engine: Arc<Engine>, options: &HandlerOptions, assets: Assets) -> Result<Self> {
        let closing = CancellationToken::new();
        let router = api_router(engine, options.read_only, closing.clone())
            .merge(dashboard::router(assets))
            .layer(middleware::from_fn_with_state(Arc::new(Guard::behind_login(options.read_only)), guard::admit))
            .layer(middleware::map_response(problem::as_json));
        Ok(Self { router, base_path: options.base_path()?, _closing: closing.drop_guard() })
    }

    pub fn answer(&self, mut request: Request<Body>) -> impl Future<Output = Response> + use<> {
        let (router, base_path) = (self.router.clone(), self.base_path.clone());
        async move {
            let target = request.uri().to_string();
            match target.strip_prefix(&base_path).map(|rest| (rest, rest.parse())) {
                Some((rest, Ok(uri))) if rest.starts_with('/') => *request.uri_mut() = uri,
                // The page's links are relative, and so is this, since a proxy may have cut a prefix off.
                Some((rest, _)) if rest.is_empty() || rest.starts_with('?') => {
                    let location = format!("./{}/{rest}", base_path.rsplit('/').next().unwrap_or_default());
                    return (StatusCode::TEMPORARY_REDIRECT, [(LOCATION, location)]).into_response();
                }
                _ => {
                    let message = format!("This handler answers only under its basePath, {base_path:?}");
                    return Problem::new(StatusCode::NOT_FOUND, "not_found", message).into_response();
                }
            }
            let Ok(response) = router.oneshot(request).await;
            response
        }
    }
}
