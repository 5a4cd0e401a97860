//! The API server. Charts can hold any kind, so their objects are JSON; known kinds are read as their types.

mod aggregated;
mod change;
mod clock;
mod config;
mod deprecation;
mod discovery;
mod kubeconfig;
mod lazy;
mod lending;
mod login;
mod oidc;
mod pinned;
mod pinned_state;
mod plugin;
mod proof;
pub(crate) mod proxy;
mod remote;
mod rights;
mod startup;
mod transport;
mod warnings;

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

pub use change::Change;
pub use config::Connection;
pub use discovery::Resource;
use futures::{AsyncReadExt, Stream, StreamExt, TryStreamExt};
use helm_job_api::{answer, json::Node};
use job_runner_core::{
    address::{Address, Collection},
    api_error::{ApiError, ApiResult},
    formats::manifest::{each, text_at},
    plan::reservation::Reservation,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    api::{ListParams, LogParams, WatchEvent, WatchParams},
    core::{ListMeta, ObjectMeta},
};
pub use lazy::LazyCluster;
pub use remote::Remote;
pub use rights::Rules;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
pub use startup::STARTUP;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const PAGE_SIZE: u32 = 250;
const BYTES_AT_ONCE: usize = 256 << 10;

/// Reads a cluster and makes dry runs. To write takes the access of a transaction or of the store.
#[derive(Clone)]
pub struct Reader {
    client: kube::Client,
    /// For helm's requests, which helm repeats as it sees fit.
    client_without_retries: kube::Client,
    /// What the releases of this command are working on, by namespace and then by release.
    pub(crate) reservations: Rc<RefCell<BTreeMap<String, BTreeMap<String, Reservation>>>>,
    /// How far the API server's clock is ahead of this machine's.
    clock_offset: Rc<OnceCell<jiff::SignedDuration>>,
    resources: Rc<RefCell<discovery::Known>>,
    absent_namespace: Rc<OnceCell<String>>,
    is_never_ready: Rc<Cell<bool>>,
    apis_seen_down: Rc<RefCell<BTreeSet<String>>>,
    /// By the path of the object that they are about.
    warnings: Rc<RefCell<BTreeMap<String, BTreeSet<String>>>>,
}

/// What a watch tells of an object.
pub enum Event<T> {
    Written(T),
    Deleted(T),
}

type Request = http::Request<Vec<u8>>;
type Lister = fn(&kube::core::Request, &ListParams) -> Result<Request, kube::core::request::Error>;

/// Runs a request for each item, several at a time, and keeps their order.
pub async fn for_all<Item, T, E>(
    items: impl IntoIterator<Item = Item>,
    request: impl AsyncFn(Item) -> Result<T, E>,
) -> Result<Vec<T>, E> {
    futures::stream::iter(items).map(|item| request(item)).buffered(8).try_collect().await
}

/// The same for work that unpacks each item, and so holds few large ones at once. `size` is in bytes.
pub async fn for_all_sized<Item, T, E>(
    items: impl IntoIterator<Item = Item>,
    size: impl Fn(&Item) -> usize,
    work: impl AsyncFn(Item) -> Result<T, E>,
) -> Result<Vec<T>, E> {
    let room = tokio::sync::Semaphore::new(BYTES_AT_ONCE);
    let in_turn = async |item| {
        let _permit = room.acquire_many(size(&item).min(BYTES_AT_ONCE) as u32).await;
        work(item).await
    };
    for_all(items, in_turn).await
}

fn api_error(error: kube::Error) -> ApiError {
    let message = answer::cause(&error);
    match error {
        kube::Error::Api(status) => {
            let causes = status.details.map(|details| details.causes).unwrap_or_default();
            ApiError { causes, ..ApiError::new(status.code, message) }
        }
        _ => ApiError::new(0, message),
    }
}

/// Gives any call of the API server a time limit.
pub async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> ApiResult<T> {
    match tokio::time::timeout(REQUEST_TIMEOUT, call).await {
        Ok(result) => result.map_err(api_error),
        Err(_) => Err(ApiError::new(0, format!("no answer in {} s", REQUEST_TIMEOUT.as_secs()))),
    }
}

pub fn labelled(selector: &str) -> ListParams {
    ListParams::default().labels(selector)
}

fn found<T>(result: ApiResult<T>) -> ApiResult<Option<T>> {
    match result {
        Err(ApiError { code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The namespace that a path is in, or is that of.
fn namespace_in(path: &str) -> Option<&str> {
    let steps: Vec<_> = path.split('/').collect();
    match steps[..] {
        ["", "api", _, "namespaces", name, ..] | ["", "apis", _, _, "namespaces", name, ..] => Some(name),
        _ => None,
    }
}

impl Reader {
    /// From now on, nothing in this namespace is found. Nobody can be given rights in a namespace that does not exist,
    /// so the API server would refuse to say so.
    pub fn take_as_absent(&self, namespace: &str) {
        self.absent_namespace.get_or_init(|| namespace.into());
    }

    pub fn has_absent_namespace(&self) -> bool {
        self.absent_namespace.get().is_some()
    }

    async fn send_for<T>(&self, request: Request, read: impl FnOnce(&str) -> Option<T>) -> ApiResult<T> {
        let path = request.uri().path().to_owned();
        if let Some(absent) = self.absent_namespace.get().filter(|name| namespace_in(&path) == Some(name)) {
            return Err(ApiError::new(404, format!("namespace `{absent}` does not exist")));
        }
        read(&self.answer_to(request).await?)
            .ok_or_else(|| ApiError::new(0, format!("the answer for {path} cannot be read")))
    }

    async fn send<T: DeserializeOwned>(&self, request: Request) -> ApiResult<T> {
        self.send_for(request, answer::decode).await
    }

    pub async fn get<T: DeserializeOwned>(&self, address: &Address) -> ApiResult<Option<T>> {
        found(
            self.send_about(address, address.collection.request().get(&address.name, &Default::default())?)
                .await,
        )
    }

    pub async fn get_metadata(&self, address: &Address) -> ApiResult<Option<ObjectMeta>> {
        let request = address.collection.request().get_metadata(&address.name, &Default::default())?;
        found(self.send_for(request, |text| Node::parse(text).map(answer::metadata)).await)
    }

    pub async fn log_tail(&self, pod: &Pod, container: &str, previous: bool) -> ApiResult<String> {
        let params = LogParams {
            container: Some(container.into()),
            tail_lines: Some(100),
            previous,
            ..Default::default()
        };
        self.log(pod, &params).await
    }

    pub async fn log(&self, pod: &Pod, params: &LogParams) -> ApiResult<String> {
        let pods = Collection::of::<Pod>(pod.metadata.namespace.as_deref()).request();
        let request = pods.logs(pod.metadata.name.as_deref().unwrap_or_default(), params)?;
        in_time(async {
            let mut bytes = Vec::new();
            let mut stream = std::pin::pin!(self.client.request_stream(request).await?);
            stream.read_to_end(&mut bytes).await.map_err(kube::Error::ReadEvents)?;
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        })
        .await
    }

    /// A missing collection is empty.
    pub async fn list<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        params: ListParams,
    ) -> ApiResult<Vec<T>> {
        let mut items = Vec::new();
        self.visit(collection, params, |item| items.push(item)).await?;
        Ok(items)
    }

    pub async fn list_metadata(
        &self,
        collection: &Collection,
        params: ListParams,
    ) -> ApiResult<Vec<ObjectMeta>> {
        let mut items = Vec::new();
        let keep = |item: Node| items.push(answer::metadata(item));
        self.scan(collection, params, kube::core::Request::list_metadata, keep).await?;
        Ok(items)
    }

    /// Visits the objects of a collection, holding one page at a time. Gives the version that a watch goes on from.
    pub async fn visit<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        params: ListParams,
        mut visit: impl FnMut(T),
    ) -> ApiResult<String> {
        let read = |item: Node| answer::decode(item.as_str()).into_iter().for_each(&mut visit);
        self.scan(collection, params, kube::core::Request::list, read).await
    }

    /// Items are read one by one, so that none can spoil another.
    async fn scan(
        &self,
        collection: &Collection,
        mut params: ListParams,
        list: Lister,
        mut visit: impl FnMut(Node),
    ) -> ApiResult<String> {
        // A list from the API server's cache comes in one piece.
        params.limit = params.limit.or(params.resource_version.is_none().then_some(PAGE_SIZE));
        loop {
            let read = |text: &str| {
                let mut metadata = ListMeta::default();
                for (key, field) in Node::parse(text)?.fields() {
                    match key.as_str() {
                        "items" => field.items().for_each(&mut visit),
                        "metadata" => metadata = answer::decode(field.as_str())?,
                        _ => {}
                    }
                }
                Some(metadata)
            };
            let page =
                found(self.send_for(list(&collection.request(), &params)?, read).await)?.unwrap_or_default();
            params.continue_token = page.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(page.resource_version.unwrap_or_default());
            }
        }
    }

    /// The names of the columns that `kubectl get` would show.
    pub async fn columns(&self, collection: &Collection) -> ApiResult<Vec<String>> {
        let mut one = collection.request().list(&ListParams::default().limit(1))?;
        let as_table = http::HeaderValue::from_static("application/json;as=Table;v=v1;g=meta.k8s.io");
        one.headers_mut().insert(http::header::ACCEPT, as_table);
        let table: serde_json::Value = self.send(one).await?;
        Ok(each(&table["columnDefinitions"]).map(|column| text_at(column, "/name").to_owned()).collect())
    }

    /// The version of a collection as of now. A watch that names none would first be sent every object.
    pub async fn current_version(&self, collection: &Collection) -> ApiResult<String> {
        let one = collection.request().list_metadata(&ListParams::default().limit(1))?;
        self.send_for(one, |text| answer::metadata(Node::parse(text)?).resource_version).await
    }

    /// What happens to a collection after a version, until the server or an error ends the watch.
    pub async fn changes<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        params: &WatchParams,
        version: &str,
    ) -> ApiResult<impl Stream<Item = Event<T>> + use<T>> {
        let request = collection.request().watch(params, version)?;
        let events = in_time(self.client.request_events::<Box<RawValue>>(request)).await?;
        let read = async |event| match event {
            Ok(WatchEvent::<Box<RawValue>>::Added(raw) | WatchEvent::Modified(raw)) => {
                answer::decode(raw.get()).map(Event::Written)
            }
            Ok(WatchEvent::Deleted(raw)) => answer::decode(raw.get()).map(Event::Deleted),
            _ => None,
        };
        Ok(events.take_while(|event| std::future::ready(event.is_ok())).filter_map(read))
    }
}
