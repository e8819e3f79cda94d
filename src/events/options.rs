//! The `events` settings. JavaScript spells them in camel case, YAML and the environment in snake case.

use reqwest::header::HeaderValue;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::input::{List, Name, Period, Secret, Whole};
use crate::job::EventType;
use crate::{Error, Result};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "a map of event settings")]
pub struct EventOptions {
    pub enabled: bool,
    #[serde(alias = "buffer_size")]
    pub buffer_size: Whole<1, 10_000_000>,
    pub webhook: Option<WebhookOptions>,
}

impl Default for EventOptions {
    fn default() -> Self {
        Self { enabled: false, buffer_size: Whole(1024), webhook: None }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "a map of webhook settings")]
pub struct WebhookOptions {
    pub url: Option<Secret>,
    pub timeout: Period,
    #[serde(alias = "max_retries")]
    pub max_retries: Whole<0, 1_000>,
    pub secret: Option<Secret>,
    pub queues: List<Name>,
    #[serde(alias = "event_types")]
    pub event_types: List<EventType>,
}

impl Default for WebhookOptions {
    fn default() -> Self {
        let (queues, event_types) = Default::default();
        Self { url: None, timeout: Period(10_000), max_retries: Whole(3), secret: None, queues, event_types }
    }
}

impl EventOptions {
    pub fn check(&self) -> Result<()> {
        let Some(webhook) = &self.webhook else { return Ok(()) };
        if webhook.endpoint()?.is_some() && !self.enabled {
            return Err(Error::Range(
                "Invalid events.webhook.url: a webhook needs events; set events.enabled: true".into(),
            ));
        }
        webhook.authorization().map(drop)
    }
}

impl WebhookOptions {
    pub(super) fn endpoint(&self) -> Result<Option<Url>> {
        let parse = |url: &str| {
            let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.ok_or_else(|| Error::Range("Invalid events.webhook.url: expected an http:// or https:// URL".into()))
        };
        self.url.as_ref().map(|url| url.0.trim()).filter(|url| !url.is_empty()).map(parse).transpose()
    }

    pub(super) fn authorization(&self) -> Result<Option<HeaderValue>> {
        let Some(secret) = self.secret.as_ref().filter(|secret| !secret.0.is_empty()) else { return Ok(None) };
        let mut header = HeaderValue::from_str(&format!("Bearer {}", secret.0)).map_err(|_| {
            Error::Range("Invalid events.webhook.secret: it must not contain a control character".into())
        })?;
        header.set_sensitive(true);
        Ok(Some(header))
    }
}
