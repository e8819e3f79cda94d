//! The HTTP API and the dashboard as a handler that an application mounts in its own server (`adminHandler`). The
//! application is responsible for authentication, and puts the caller's `Access` into each request's extensions.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Router, middleware};
use serde::Deserialize;
use tokio_util::sync::{CancellationToken, DropGuard};
use tower::ServiceExt;

use super::guard::{self, Guard};
use super::problem::{self, Problem};
use super::{Assets, api_router, caching, dashboard};
use crate::config::{DEFAULT_MAX_STREAMS, MaxStreams};
use crate::engine::Engine;
use crate::{Error, Result};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct HandlerOptions {
    base_path: String,
    read_only: bool,
    max_streams: Option<MaxStreams>,
    /// JavaScript handles this option. It is listed here so that the error for a misspelling can suggest it.
    authorize: Option<serde::de::IgnoredAny>,
}

impl HandlerOptions {
    /// The base path, percent-encoded as it appears in a URL, and without a trailing slash.
    pub fn base_path(&self) -> Result<String> {
        let path = &self.base_path;
        let is_path = path.is_empty() || (path.starts_with('/') && !path.contains(['?', '#']));
        let url = url::Url::parse(&format!("http://host{path}")).ok().filter(|_| is_path);
        let url = url.ok_or_else(|| Error::Range("Invalid basePath: expected a path such as /ops".into()))?;
        Ok(url.path().trim_end_matches('/').into())
    }
}

/// Dropping the handler ends the event streams that it is serving.
pub struct Handler {
    router: Router,
    /// Serves the dashboard at the base path without a trailing slash. A redirect that added the slash would loop in a
    /// framework that redirects to remove it.
    bare_page: Router,
    /// Some frameworks strip the trailing slash without redirecting the browser. The links in `bare_page` then point
    /// one folder too deep, so these redirects lead from each such path to the real file.
    redirects: HashMap<String, String>,
    base_path: String,
    _closing: DropGuard,
}

impl Handler {
    pub fn new(engine: Arc<Engine>, options: &HandlerOptions, assets: Assets) -> Result<Self> {
        let (closing, base_path) = (CancellationToken::new(), options.base_path()?);
        let folder = base_path.rsplit('/').next().unwrap_or_default();
        let redirects = assets.keys().map(|name| (format!("/{folder}/{name}"), format!("../{name}"))).collect();
        let guard = Arc::new(Guard::behind_login(options.read_only));
        let guarded = |router: Router| {
            router
                .layer(middleware::from_fn_with_state((guard.clone(), engine.clone(), closing.clone()), guard::admit))
                .layer(middleware::map_response(problem::as_json))
        };
        let bare_page = guarded(dashboard::page_without_slash(folder, &assets));
        let max_streams = options.max_streams.unwrap_or(DEFAULT_MAX_STREAMS);
        let api = api_router(engine.clone(), options.read_only, max_streams, closing.clone());
        let router = guarded(api.merge(dashboard::router(assets)));
        Ok(Self { router, bare_page, redirects, base_path, _closing: closing.drop_guard() })
    }

    pub fn answer(&self, mut request: Request<Body>) -> impl Future<Output = Response> + use<> {
        let router = self.route(&mut request);
        async move {
            let response = match router {
                Ok(router) => router.oneshot(request).await.into_response(),
                Err(response) => *response,
            };
            caching::forbid(response).await
        }
    }

    /// Chooses the router for a request, and removes the base path from the request's URI. It also removes a trailing
    /// slash, which some frameworks add to every path.
    fn route(&self, request: &mut Request<Body>) -> Result<Router, Box<Response>> {
        let outside = || {
            let message = format!("This handler answers only under its basePath, {:?}", self.base_path);
            Box::new(Problem::new(StatusCode::NOT_FOUND, "not_found", message).into_response())
        };
        let uri = request.uri().clone();
        let rest = uri.path().strip_prefix(self.base_path.as_str());
        let rest = rest.filter(|rest| rest.is_empty() || rest.starts_with('/')).ok_or_else(outside)?;
        if let Some(location) = self.redirects.get(rest) {
            return Err(Box::new(Redirect::temporary(location).into_response()));
        }
        let path = rest.strip_suffix('/').unwrap_or(rest);
        let path = if path.is_empty() { "/" } else { path };
        let target = uri.query().map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
        *request.uri_mut() = target.parse().map_err(|_| outside())?;
        Ok(if rest.is_empty() { self.bare_page.clone() } else { self.router.clone() })
    }
}
