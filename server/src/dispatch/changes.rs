//! Tells a client when its lists change, or a resource that it has subscribed to.

use std::future::ready;
use std::hash::Hash;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::Xxh3Default;

use super::methods::error_of;
use super::resources::qualify;
use super::{Dispatcher, gate};
use crate::caller::{Caller, Peer, Requester};
use crate::catalog::Catalog;
use crate::protocol::{
    Json, Object, Request, Revision, RpcError, clipped, encode_notification, meta,
};

/// How a modern client asks for each list's changes, and their notification.
const LISTS: [(&str, &str); 3] = [
    ("toolsListChanged", "notifications/tools/list_changed"),
    ("promptsListChanged", "notifications/prompts/list_changed"),
    ("resourcesListChanged", "notifications/resources/list_changed"),
];

const UPDATED: &str = "notifications/resources/updated";
const MAX_SUBSCRIPTIONS: usize = 256;
const MAX_URI_BYTES: usize = 8192;

impl Dispatcher {
    /// Returns the notifications that a legacy session is sent unasked, starting with any change
    /// that it missed while it had no stream open.
    pub fn announcements(
        self: &Arc<Self>,
        caller: Caller,
        peer: Arc<Peer>,
    ) -> impl Stream<Item = String> + use<> {
        let hub = self.clone();
        catalog_changes(&self.catalog).flat_map(move |()| {
            let caller = Caller { legacy_session: peer.session(), ..caller.clone() };
            stream::iter(hub.news_for(&peer, &caller))
                .map(|method| encode_notification(method, &Object::default()))
        })
    }

    /// Tells a legacy session of the changes that its own request has caused.
    pub(super) fn announce_changes(&self, requester: &Requester) {
        for method in requester.peer.iter().flat_map(|peer| self.news_for(peer, &requester.caller))
        {
            requester.notify(method, &Object::default());
        }
    }

    /// Only `initialize` entitles a client to messages that it didn't ask for.
    fn news_for(&self, peer: &Peer, caller: &Caller) -> Vec<&'static str> {
        let Some(now) = peer.revision().map(|revision| self.fingerprints(caller, revision)) else {
            return Vec::new();
        };
        let news = peer.known_lists.lock().as_mut().map(|known| changed(known, now));
        news.into_iter().flatten().map(|(_, method)| method).collect()
    }

    /// Covers only what the caller can see, so that a change to something hidden leaves no trace.
    pub(super) fn fingerprints(&self, caller: &Caller, revision: Revision) -> [u64; 3] {
        let (catalog, mut prompts, mut resources) =
            (self.catalog.current(), Xxh3Default::new(), Xxh3Default::new());
        for prompt in gate::visible_prompts(&catalog, caller) {
            (&prompt.subject.name, Json::from(prompt.definition.clone()).as_str())
                .hash(&mut prompts);
        }
        for member in gate::directory(&catalog, caller).0 {
            member.offer.resources.fingerprint.hash(&mut resources);
        }
        [self.listing(&catalog, caller, revision).fingerprint, prompts.digest(), resources.digest()]
    }

    /// Serves a modern subscription, until the hub closes its streams.
    pub(super) async fn listen(
        &self,
        request: &Request,
        requester: &Requester,
    ) -> Result<Object, RpcError> {
        let wanted = request.params.object("notifications");
        let wanted = wanted
            .ok_or_else(|| RpcError::invalid_params("params.notifications must be an object"))?;
        let outbox = requester.outbox().ok_or_else(|| {
            RpcError::invalid_request("subscriptions/listen needs Accept: text/event-stream")
        })?;
        let is_wanted = |key: &str| wanted.flag(key) == Some(true);
        let granted = LISTS.iter().filter(|(key, _)| is_wanted(key));
        let mut granted: Object =
            granted.map(|(key, _)| (key.to_string(), Json::literal("true"))).collect();

        let (mut uris, mut updates) = (Vec::new(), Vec::new());
        let asked =
            wanted.get("resourceSubscriptions").and_then(|uris| uris.decode::<Vec<String>>().ok());
        for uri in asked.into_iter().flatten().take(MAX_SUBSCRIPTIONS) {
            if let Ok(stream) = self.updates_to(&uri, requester).await {
                uris.push(uri);
                updates.push(stream);
            }
        }
        if !uris.is_empty() {
            granted.set("resourceSubscriptions", json!(uris));
        }

        let now = || self.fingerprints(&requester.caller, requester.revision);
        let mut known = now();
        let lists = catalog_changes(&self.catalog)
            .flat_map(|()| stream::iter(changed(&mut known, now())))
            .filter_map(|(key, method)| ready(is_wanted(key).then(|| (method, Object::default()))));
        let updates = stream::select_all(updates).map(|update| (UPDATED, update));
        let acknowledgement = (
            "notifications/subscriptions/acknowledged",
            Object::default().with("notifications", granted),
        );
        let tagged = |mut params: Object| {
            params.set_within("_meta", meta::SUBSCRIPTION_ID, request.id.clone());
            params
        };
        let hung_up = requester.peer.as_ref().map(|peer| peer.hung_up.clone()).unwrap_or_default();
        let messages = stream::iter([acknowledgement])
            .chain(stream::select(lists, updates).take_until(hung_up.cancelled()));
        let mut messages = messages.take_until(self.closing.cancelled()).boxed();
        while let Some((method, params)) = messages.next().await {
            let _ = outbox.send(encode_notification(method, &tagged(params))).await;
        }
        Ok(tagged(Object::default()))
    }

    pub(super) async fn subscribe(
        &self,
        params: &Object,
        requester: &Requester,
    ) -> Result<Object, RpcError> {
        let uri = params.required("uri")?;
        let peer = requester.peer.as_ref().ok_or_else(|| {
            RpcError::invalid_request("A subscription needs a session; send initialize first")
        })?;
        let mut updates = self.updates_to(&uri, requester).await?;
        let mut subscriptions = peer.subscriptions.lock();
        if subscriptions.len() >= MAX_SUBSCRIPTIONS && !subscriptions.contains_key(&*uri) {
            return Err(RpcError::invalid_request(format!(
                "A session has at most {MAX_SUBSCRIPTIONS} subscriptions"
            )));
        }
        let peer = Arc::downgrade(peer);
        let relay = tokio::spawn(async move {
            while let Some(update) = updates.next().await {
                peer.upgrade().inspect(|peer| peer.notify(UPDATED, &update));
            }
        });
        subscriptions.insert(uri.into_owned(), AbortOnDropHandle::new(relay));
        Ok(Object::default())
    }

    async fn updates_to(
        &self,
        asked: &str,
        requester: &Requester,
    ) -> Result<BoxStream<'static, Object>, RpcError> {
        if asked.len() > MAX_URI_BYTES {
            return Err(RpcError::invalid_params(format!(
                "A subscription's URI has at most {MAX_URI_BYTES} bytes"
            )));
        }
        let (uri, servers) = self.find_resource(asked, &requester.caller).await?;
        let subscribable = servers.iter().find_map(|member| {
            member.offer.capabilities.object("resources")?.flag("subscribe").filter(|can| *can)?;
            Some((&member.server, member.server.provider.upstream()?))
        });
        let unable = || {
            RpcError::invalid_params(format!(
                "The server of {} has no subscriptions",
                clipped(asked, 256)
            ))
        };
        let (server, upstream) = subscribable.ok_or_else(unable)?;
        let qualifier = (uri != asked).then(|| server.name.clone());
        let updates = upstream
            .subscribe(requester, uri)
            .await
            .map_err(|failure| error_of(server, failure))?;
        Ok(updates.map(move |update| qualify(update, "uri", qualifier.as_ref())).boxed())
    }
}

pub(super) fn unsubscribe(params: &Object, requester: &Requester) -> Result<Object, RpcError> {
    let uri = params.required("uri")?;
    requester.peer.as_ref().and_then(|peer| peer.subscriptions.lock().remove(&*uri));
    Ok(Object::default())
}

/// Notes the lists as they are `now`, and returns those that this is news of.
fn changed(known: &mut [u64; 3], now: [u64; 3]) -> Vec<(&'static str, &'static str)> {
    let before = std::mem::replace(known, now);
    (0..LISTS.len()).filter(|&list| before[list] != now[list]).map(|list| LISTS[list]).collect()
}

/// Yields now, and after each change to the catalog.
fn catalog_changes(catalog: &Catalog) -> impl Stream<Item = ()> + use<> {
    let mut catalog = catalog.watch();
    catalog.mark_changed();
    stream::unfold(catalog, async |mut catalog| Some((catalog.changed().await.ok()?, catalog)))
}
