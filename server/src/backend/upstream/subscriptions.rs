//! Keeps a server subscribed to the resources and lists that the hub's clients care about.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Event, Link};
use super::handshake::with_envelope;
use super::session::{SHORT_PATIENCE, Session};
use crate::backend::{Failure, Forward};
use crate::backoff::Backoff;
use crate::protocol::{Json, Object};

const ACKNOWLEDGEMENT_PATIENCE: Duration = Duration::from_secs(1);

/// What the server has been asked for.
#[derive(Default)]
pub struct Subscribed {
    uris: BTreeSet<String>,
    listener: Option<AbortOnDropHandle<()>>,
}

impl Session {
    /// Brings the server's subscriptions in line with those `wanted`, which it reads only once it
    /// has its turn.
    pub async fn subscribe_to(
        &self,
        wanted: impl FnOnce() -> BTreeSet<String>,
    ) -> Result<(), Failure> {
        let mut subscribed = self.subscribed.lock().await;
        let wanted = wanted();
        if self.is_modern {
            let announces = |(_, capability): (&str, &Json)| {
                capability.object().is_some_and(|own| own.flag("listChanged") == Some(true))
            };
            let is_first =
                subscribed.listener.is_none() && self.capabilities.members().any(announces);
            if is_first || wanted != subscribed.uris {
                // The old stream stays until the new one is open, so that no change falls between.
                subscribed.listener = Some(self.listen(&wanted).await);
                subscribed.uris = wanted;
            }
            return Ok(());
        }
        let mut outcome = Ok(());
        for uri in wanted.symmetric_difference(&subscribed.uris) {
            let is_new = wanted.contains(uri);
            let method = if is_new { "resources/subscribe" } else { "resources/unsubscribe" };
            let request = self.request(method, Object::default().with("uri", Json::string(uri)));
            let answer = timeout(SHORT_PATIENCE, request).await;
            if is_new {
                outcome =
                    outcome.and(answer.unwrap_or(Err(Failure::TimedOut(SHORT_PATIENCE))).map(drop));
            }
        }
        subscribed.uris = wanted;
        outcome
    }

    async fn listen(&self, uris: &BTreeSet<String>) -> AbortOnDropHandle<()> {
        let mut wanted = json!({ "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true });
        if !uris.is_empty() {
            wanted["resourceSubscriptions"] = json!(uris);
        }
        let request = Forward::reading(
            "subscriptions/listen",
            Object::default().with("notifications", wanted),
        );
        let (opened, is_open) = oneshot::channel();
        let listener = keep_listening(
            self.link().clone(),
            with_envelope(request, Json::literal("{}")),
            opened,
        );
        let listener = AbortOnDropHandle::new(tokio::spawn(listener));
        let _ = timeout(ACKNOWLEDGEMENT_PATIENCE, is_open).await;
        listener
    }
}

async fn keep_listening(link: Arc<Link>, request: Forward, opened: oneshot::Sender<()>) {
    let (mut opened, mut backoff) = (Some(opened), Backoff::new());
    while let Ok(mut call) = link.start(request.clone(), None).await {
        match call.next().await {
            Event::Acknowledged => {
                // Whatever changed while no stream was open went unannounced.
                if opened.take().is_none() {
                    link.settings.changed.notify_one();
                }
                call.next().await;
            }
            Event::Answered(Err(Failure::Unsent(_) | Failure::Unanswered(_))) => {
                link.settings.changed.notify_one();
            }
            _ => return,
        }
        sleep(backoff.next_pause()).await;
    }
}
