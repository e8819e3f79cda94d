//! The Node.js binding. It converts values and forwards calls, and makes no decisions about jobs.
//!
//! A call from Rust into JavaScript costs more than a whole job on the memory store, so Rust never makes such a call
//! for each job. Instead it leaves messages in a [`mailbox`] and rings a [`doorbell`], and JavaScript pulls the
//! messages in batches.

mod adds;
mod admin;
mod bridge;
mod calls;
mod direct;
mod doorbell;
mod finished;
mod mailbox;
mod operations;
mod output;
mod password;
mod reply;
mod requests;
mod runner;
mod store;
mod store_options;
mod test_clock;
#[cfg(windows)]
mod windows_child;
mod wire;

use std::sync::{Arc, LazyLock};

use napi_derive::napi;
use tokio::runtime::{Builder, Runtime};

use crate::clock::SystemClock;
use crate::config::{Config, StoreUrl, Variables};
use crate::engine::Host;
use crate::events::Warn;
use crate::input::{self, Delay, Span};
use crate::job::{JobOptions, Json};

// A job takes about a dozen small allocations, often made on one thread and freed on another, which mimalloc handles
// well.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The Tokio runtime, which all of the process's JavaScript threads share. Each JavaScript thread has its own mailbox,
/// stores and workers.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    // Node unloads an addon when the last worker thread that loaded it exits. The runtime's threads would then be
    // running unloaded code, so the addon is kept loaded.
    napi::bindgen_prelude::retain_current_module_for_unload_safety();
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("conveyor")
        .enable_all()
        .build()
        .expect("threads can be started")
});

fn host(warn: Warn, error: Warn) -> Host {
    let (clock, (high, low)) = (Arc::new(SystemClock::default()), uuid::Uuid::now_v7().as_u64_pair());
    Host { runtime: RUNTIME.handle().clone(), clock, seed: high ^ low, warn, error }
}

impl From<crate::Error> for napi::Error {
    fn from(error: crate::Error) -> Self {
        Self::from_reason(Json::string_of(&crate::error::ForJavaScript::of(&error)))
    }
}

#[napi(catch_unwind)]
pub fn check_admin_handler(options: String) -> napi::Result<()> {
    Ok(input::from_json::<crate::http::HandlerOptions>(&options)?.base_path().map(drop)?)
}

#[napi(catch_unwind)]
pub fn check_grant(grant: String) -> napi::Result<()> {
    Ok(input::from_json::<crate::access::Grant>(&grant).map(drop)?)
}

#[napi(catch_unwind)]
pub fn check_queue(name: String, options: String) -> napi::Result<()> {
    input::check_name("queue name", &name)?;
    Ok(JobOptions::parse(&options).map(drop)?)
}

#[napi(catch_unwind)]
pub fn trust_roots(pem: String) {
    crate::trust::NODE_ROOTS.get_or_init(|| pem);
}

/// Always throws an "Unknown option" error. JavaScript validates a few options itself, and calls this so that its
/// errors have the same wording and suggestions as Rust's.
#[napi(catch_unwind)]
pub fn refuse_option(given: String, known: Vec<String>) -> napi::Result<()> {
    Err(input::unknown_option("", &given, known.iter().map(String::as_str)).into())
}

/// Converts a duration to milliseconds. `named` is a JSON object with the duration as its only value, and the key is
/// the name that an error message uses.
#[napi(catch_unwind)]
pub fn parse_duration(named: String) -> napi::Result<i64> {
    Ok(input::from_json::<std::collections::HashMap<String, Span>>(&named)?.into_values().map(|span| span.0).sum())
}

/// Converts the option `after` of a `RetryError` to milliseconds.
#[napi(catch_unwind)]
pub fn parse_retry_after(options: String) -> napi::Result<i64> {
    #[derive(serde::Deserialize)]
    struct Options {
        #[serde(deserialize_with = "Delay::with_unit_if_text")]
        after: Delay,
    }
    Ok(input::from_json::<Options>(&options)?.after.0)
}

#[napi(catch_unwind)]
pub fn parse_store_url(url: String) -> napi::Result<String> {
    Ok(Json::string_of(&StoreUrl::parse(&url)?))
}

#[napi(catch_unwind)]
pub fn load_config(path: Option<String>, env: Variables) -> napi::Result<String> {
    Ok(Json::string_of(&Config::load(path.as_deref(), &env, |_| {})?))
}
