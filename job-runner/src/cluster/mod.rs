//! The API server. Charts can hold any kind, so their objects are JSON; known kinds are read as their types.

mod address;
mod change;
mod config;
mod discovery;
mod error;
mod rights;

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

pub use address::{Address, Collection};
pub use change::{Change, FIELD_MANAGER};
pub use config::{Connection, LazyCluster};
pub use discovery::Resource;
pub use error::{ApiError, ApiResult, forbidden, is_about_immutable_field, is_about_rights};
use futures::{Stream, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    api::{ListParams, LogParams, WatchEvent, WatchParams},
    core::{ListMeta, ObjectMeta},
};
pub use rights::STARTUP;
use serde::{Deserialize, de::DeserializeOwned};

use crate::formats::null_as_empty;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const PAGE_SIZE: u32 = 250;

#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    /// The resources of each group version asked about so far.
    resources: Rc<RefCell<HashMap<String, Vec<Resource>>>>,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Page<T> {
    #[serde(default)]
    metadata: ListMeta,
    #[serde(default, deserialize_with = "null_as_empty")]
    items: Vec<T>,
}

#[derive(Deserialize)]
struct Metadata {
    metadata: ObjectMeta,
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

/// Gives any call of the API server a time limit.
pub async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> ApiResult<T> {
    match tokio::time::timeout(REQUEST_TIMEOUT, call).await {
        Ok(result) => Ok(result?),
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

impl Cluster {
    async fn send<T: DeserializeOwned>(&self, request: Request) -> ApiResult<T> {
        let path = request.uri().path().to_owned();
        serde_json::from_str(&in_time(self.client.request_text(request)).await?)
            .map_err(|error| ApiError::new(0, format!("the answer for {path} cannot be read: {error}")))
    }

    pub async fn get<T: DeserializeOwned>(&self, address: &Address) -> ApiResult<Option<T>> {
        found(self.send(address.collection.request().get(&address.name, &Default::default())?).await)
    }

    pub async fn get_metadata(&self, address: &Address) -> ApiResult<Option<ObjectMeta>> {
        let request = address.collection.request().get_metadata(&address.name, &Default::default())?;
        Ok(found(self.send::<Metadata>(request).await)?.map(|object| object.metadata))
    }

    pub async fn log_tail(&self, pod: &Pod, container: &str, previous: bool) -> ApiResult<String> {
        let params = LogParams {
            container: Some(container.into()),
            tail_lines: Some(10),
            previous,
            ..Default::default()
        };
        let pods = Collection::of::<Pod>(pod.metadata.namespace.as_deref()).request();
        in_time(
            self.client.request_text(pods.logs(pod.metadata.name.as_deref().unwrap_or_default(), &params)?),
        )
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
        let keep = |item: Metadata| items.push(item.metadata);
        self.scan(collection, params, kube::core::Request::list_metadata, keep).await?;
        Ok(items)
    }

    /// Visits the objects of a collection, holding one page at a time.
    pub async fn visit<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        params: ListParams,
        visit: impl FnMut(T),
    ) -> ApiResult<()> {
        self.scan(collection, params, kube::core::Request::list, visit).await
    }

    async fn scan<T: DeserializeOwned>(
        &self,
        collection: &Collection,
        mut params: ListParams,
        list: Lister,
        mut visit: impl FnMut(T),
    ) -> ApiResult<()> {
        params.limit.get_or_insert(PAGE_SIZE);
        while let Some(page) = found(self.send::<Page<T>>(list(&collection.request(), &params)?).await)? {
            page.items.into_iter().for_each(&mut visit);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// What happens to a collection from now on. A watch that names no version would first be sent every object.
    pub async fn changes<T: Clone + DeserializeOwned>(
        &self,
        collection: &Collection,
        params: &WatchParams,
    ) -> ApiResult<impl Stream<Item = kube::Result<WatchEvent<T>>> + use<T>> {
        let one = collection.request().list_metadata(&ListParams::default().limit(1))?;
        let now = self.send::<Page<Metadata>>(one).await?.metadata.resource_version.unwrap_or_default();
        in_time(self.client.request_events(collection.request().watch(params, &now)?)).await
    }
}
