//! The one connection on which a node hears all signals.

use std::future::poll_fn;
use std::sync::Weak;
use std::time::Duration;

use tokio_postgres::{AsyncMessage, Client};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Endpoint, Wire};
use crate::Result;
use crate::store::{Inbox, wait_to_listen_again};

const LISTEN_TIMEOUT: Duration = Duration::from_secs(10);
/// Nothing else would tell that the connection is dead, or that its server is no longer the primary.
const CHECK_EVERY: Duration = Duration::from_secs(5);

struct Listening {
    /// Dropping it would close the connection.
    client: Client,
    hearing: AbortOnDropHandle<()>,
}

/// Returns once it is listening. From then on it reconnects by itself.
pub async fn start(mut endpoint: Endpoint, channel: String, inbox: Weak<dyn Inbox>) -> Result<AbortOnDropHandle<()>> {
    endpoint.name_as("conveyor-listen");
    let mut listening = listen(&endpoint, &channel, &inbox).await?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            while tokio::time::timeout(CHECK_EVERY, &mut listening.hearing).await.is_err()
                && endpoint.is_usable(&listening.client).await
            {}
            let lost =
                format!("Lost the LISTEN connection to PostgreSQL at {}; polling until it is back", endpoint.label);
            inbox.upgrade().inspect(|inbox| inbox.warn(lost));
            for failures in 1.. {
                wait_to_listen_again(failures).await;
                if let Ok(again) = listen(&endpoint, &channel, &inbox).await {
                    listening = again;
                    break;
                }
            }
            inbox.upgrade().inspect(|inbox| inbox.resync());
        }
    })))
}

async fn listen(endpoint: &Endpoint, channel: &str, inbox: &Weak<dyn Inbox>) -> Result<Listening> {
    let (client, wire) = endpoint.connect().await?;
    let hearing = AbortOnDropHandle::new(tokio::spawn(hear(wire, inbox.clone())));
    let listened = tokio::time::timeout(LISTEN_TIMEOUT, client.batch_execute(&format!("LISTEN {channel}"))).await;
    listened.map_err(|_| crate::Error::Unavailable("PostgreSQL did not answer LISTEN".into()))??;
    Ok(Listening { client, hearing })
}

async fn hear(mut wire: Wire, inbox: Weak<dyn Inbox>) {
    while let Some(Ok(message)) = poll_fn(|context| wire.poll_message(context)).await {
        if let (AsyncMessage::Notification(notification), Some(inbox)) = (message, inbox.upgrade()) {
            inbox.receive(notification.payload());
        }
    }
}
