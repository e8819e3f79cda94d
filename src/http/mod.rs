//! The HTTP API, which exposes the operations of `src/api`. The standalone [`Server`] runs on Tokio's threads, so it
//! keeps answering while the JavaScript event loop is blocked.

mod auditing;
mod caching;
mod cors;
mod dashboard;
mod embedded;
mod guard;
mod hints;
mod openapi;
mod output;
mod parameters;
mod problem;
mod route;
mod routes;
mod service;
mod streams;
mod watching;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::serve::ListenerExt;
use axum::{Extension, Json, Router, middleware};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use dashboard::Assets;
pub use embedded::{Handler, HandlerOptions};
pub use guard::{ANONYMOUS, check_options, names_loopback};
pub use output::{FailureText, event_stream, output_events};

use self::guard::Guard;
use crate::access::Access;
use crate::api::{Caller, Context};
use crate::config::{ApiOptions, DEFAULT_MAX_STREAMS, MaxStreams};
use crate::engine::Engine;
use crate::input::Whole;
use crate::{Error, Result};

/// How much larger than the maximum payload a request's body may be, to leave room for the job's name and options.
const BODY_SLACK: usize = 128 << 10;
const CLOSE_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct Api {
    engine: Arc<Engine>,
    read_only: bool,
    max_streams: u32,
    watchers: Arc<Semaphore>,
    closing: CancellationToken,
}

type ApiState = axum::extract::State<Api>;

/// Who the guard has found the caller to be. A handler that takes this fails for a request that has passed no guard.
type Identified = Extension<Arc<Access>>;

impl Api {
    /// The context of a stream, which shows jobs in their plain form and waits by its own means.
    fn context_of(&self, Extension(access): Identified) -> Arc<Context> {
        let caller = Caller::Client { is_javascript: false, key: None };
        Arc::new(Context { engine: self.engine.clone(), caller, access, abandoned: CancellationToken::new() })
    }
}

#[derive(utoipa::OpenApi)]
#[openapi(info(title = "Conveyor Admin API"), components(schemas(problem::Problem)))]
struct Description;

/// The routes without access control. The CLI calls them in process when it has opened the store itself, and so already
/// has the store's credentials.
pub fn router(engine: Arc<Engine>, actor: String) -> Router {
    api_router(engine, false, DEFAULT_MAX_STREAMS, CancellationToken::new())
        .layer(Extension(Access::to_everything(actor)))
        .layer(middleware::map_response(problem::as_json))
}

pub fn most_body_bytes(engine: &Engine) -> usize {
    engine.max_payload_bytes() + BODY_SLACK
}

fn api_router(
    engine: Arc<Engine>,
    read_only: bool,
    Whole(max_streams): MaxStreams,
    closing: CancellationToken,
) -> Router {
    let (router, others) = OpenApiRouter::with_openapi(<Description as utoipa::OpenApi>::openapi())
        .routes(routes!(service::health))
        .routes(routes!(service::info))
        .routes(routes!(streams::watch_events))
        .routes(routes!(streams::follow_event_log))
        .routes(routes!(watching::watch_job))
        .routes(routes!(streams::read_output))
        .split_for_parts();
    let operations = routes::all();
    let document = openapi::document(others, operations.descriptions);
    let most_bytes = most_body_bytes(&engine);
    router
        .merge(operations.router)
        .route("/openapi.json", get(async move || Json(document)))
        .layer(DefaultBodyLimit::max(most_bytes))
        .layer(middleware::map_response(problem::for_javascript))
        .with_state(Api {
            engine,
            read_only,
            max_streams,
            watchers: Arc::new(Semaphore::new(max_streams as usize)),
            closing,
        })
}

/// A standalone HTTP server for the API and the dashboard. Dropping this value stops the server.
pub struct Server {
    pub address: SocketAddr,
    closing: DropGuard,
    task: AbortOnDropHandle<std::io::Result<()>>,
}

impl Server {
    pub async fn start(engine: Arc<Engine>, options: ApiOptions, assets: Assets) -> Result<Self> {
        check_options(&options)?;
        let refuse = |error: std::io::Error| {
            let fix = "choose another HOST:PORT with api.listen or --listen";
            Error::Unavailable(format!("Cannot listen on {:?}: {error}; {fix}", options.listen))
        };
        let listener = TcpListener::bind(&options.listen).await.map_err(refuse)?;
        let address = listener.local_addr().map_err(refuse)?;
        let (closing, runtime) = (CancellationToken::new(), engine.runtime().clone());
        let guard = Arc::new(Guard::new(&options, address, &assets));
        let app = api_router(engine.clone(), options.read_only, options.max_streams, closing.clone())
            .merge(dashboard::router(assets))
            .layer(middleware::from_fn_with_state((guard, engine, closing.clone()), guard::admit))
            .layer(middleware::map_response(problem::as_json))
            .layer(middleware::map_response(caching::forbid));
        let app = cors::allow(app, &options.cors_origins.0);
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        // Given the router itself, axum would copy every route for each connection, which takes megabytes.
        let serving =
            axum::serve(listener, app.into_make_service()).with_graceful_shutdown(closing.clone().cancelled_owned());
        Ok(Self {
            address,
            closing: closing.drop_guard(),
            task: AbortOnDropHandle::new(runtime.spawn(serving.into_future())),
        })
    }

    /// Ends the event streams, and gives other requests a moment to finish.
    pub async fn close(self) {
        drop(self.closing);
        let _ = tokio::time::timeout(CLOSE_GRACE, self.task).await;
    }
}
