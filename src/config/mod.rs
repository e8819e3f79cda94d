//! A node's configuration. It is built from the defaults, a YAML file, environment variables and command-line flags,
//! and each of these overrides the ones before it.

mod store;
mod tokens;
mod variables;

use std::collections::HashMap;

use ::config::{Environment, File, FileFormat};
use serde::{Deserialize, Deserializer, Serialize};

pub use store::{AuditRetention, PayloadBytes, StoreConfig, StoreUrl};
pub use tokens::AuthToken;

use crate::error::quoted_path;
use crate::events::EventOptions;
use crate::input::{self, List};
use crate::{Error, Result};

pub type Variables = HashMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a map with store, events and api")]
pub struct Config {
    #[serde(deserialize_with = "empty_as_default")]
    pub store: StoreConfig,
    #[serde(deserialize_with = "empty_as_default")]
    pub events: EventOptions,
    #[serde(deserialize_with = "empty_as_default")]
    pub api: ApiOptions,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "a map of API settings")]
pub struct ApiOptions {
    pub listen: String,
    #[serde(alias = "auth_tokens")]
    pub auth_tokens: List<AuthToken>,
    #[serde(alias = "allow_unauthenticated")]
    pub allow_unauthenticated: bool,
    #[serde(alias = "read_only")]
    pub read_only: bool,
    #[serde(alias = "max_streams")]
    pub max_streams: MaxStreams,
    #[serde(alias = "cors_origins")]
    pub cors_origins: List<Origin>,
}

pub type MaxStreams = input::Whole<1, 1_000_000>;

pub const DEFAULT_MAX_STREAMS: MaxStreams = input::Whole(10_000);

/// A web origin, spelled as a browser sends it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Origin(pub String);

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The scheme is free, because an app's web view has one of its own, as in `capacitor://localhost`.
        let is_bare = |url: &url::Url| {
            let has_more = url.query().or(url.fragment()).or(url.password()).is_some() || !url.username().is_empty();
            url.has_host() && matches!(url.path(), "" | "/") && !has_more && !text.contains('*')
        };
        let url = url::Url::parse(&text).ok().filter(is_bare);
        let fix = "give each origin in full and with no path, such as https://app.example.com";
        url.map(|url| Self(url.as_str().trim_end_matches('/').into()))
            .ok_or_else(|| format!("{text:?} is not an origin; {fix}"))
    }
}

impl Default for ApiOptions {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:8080".into(),
            auth_tokens: List::default(),
            allow_unauthenticated: false,
            read_only: false,
            max_streams: DEFAULT_MAX_STREAMS,
            cors_origins: List::default(),
        }
    }
}

/// YAML reads a section whose keys are all commented out as null. Such a section gets its defaults.
fn empty_as_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(source: D) -> Result<T, D::Error> {
    Option::deserialize(source).map(Option::unwrap_or_default)
}

impl Config {
    /// Loads and validates the configuration. Without a `path`, the file is the one that `CONVEYOR_CONFIG` names, if
    /// any. `amend` applies the command-line flags.
    pub fn load(path: Option<&str>, env: &Variables, amend: impl FnOnce(&mut Self)) -> Result<Self> {
        let path = path.or(env.get("CONVEYOR_CONFIG").map(String::as_str).filter(|path| !path.is_empty()));
        let mut layers = ::config::Config::builder();
        if let Some(path) = path {
            let text = std::fs::read_to_string(path).map_err(|error| {
                Error::Range(format!(
                    "Cannot read the config file {}, which must be UTF-8 text: {error}",
                    quoted_path(path)
                ))
            })?;
            layers = layers.add_source(File::from_str(text.trim_start_matches('\u{feff}'), FileFormat::Yaml));
        }
        // Only variables with `__` in their names are settings. Others, such as CONVEYOR_ADDR and CONVEYOR_TOKEN,
        // belong to the CLI and would be refused as unknown options.
        let settings = env.clone().into_iter().filter(|(name, _)| name.starts_with("CONVEYOR_") && name.contains("__"));
        // An empty variable counts as unset. The exception is the webhook's URL, where an empty value turns the webhook
        // off.
        let settings = settings.filter(|(name, value)| !value.is_empty() || name.ends_with("WEBHOOK__URL"));
        let environment = Environment::with_prefix("CONVEYOR").prefix_separator("_").separator("__");
        let merged = layers.add_source(environment.source(Some(settings.collect()))).build();
        let merged = merged.and_then(::config::Config::try_deserialize);
        let mut merged: serde_json::Value = merged.map_err(|error| {
            Error::Range(format!("Invalid YAML in {}: {error}", quoted_path(path.unwrap_or_default())))
        })?;
        variables::expand(&mut merged, "", env)?;
        if merged.get("broker").is_some() {
            let fix = "give the store's URL as store.url, or in CONVEYOR_STORE__URL";
            return Err(Error::Type(format!("Unknown option \"broker\"; {fix}")));
        }
        let mut config: Self = input::decode(merged, input::Source::Settings)?;
        amend(&mut config);
        config.events.check()?;
        config.store.url.as_ref().map(|url| StoreUrl::parse(&url.0)).transpose()?;
        Ok(config)
    }
}
