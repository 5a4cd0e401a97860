//! The way to the API server: its proxy, TLS, and a login that is renewed when it expires or is refused.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{
            Connect, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use job_runner_core::Result;
use kube::client::{Body, ConfigExt, retry::RetryPolicy};
use rustls::pki_types::ServerName;
use tokio::sync::Mutex;
use tower::{BoxError, ServiceBuilder, retry::RetryLayer};
use url::{Position, Url};

use super::{
    config::{Choice, Connection, unusable},
    kubeconfig::User,
    login::{self, Login},
    proof::Proof,
    warnings::Warnings,
};
use crate::net::{
    http::basic,
    proxy,
    tls::{self, Trust},
};

type Answer = Result<Response<reqwest::Body>, BoxError>;
type Sender = Box<dyn Fn(Request<Body>) -> BoxFuture<'static, Answer> + Send + Sync>;

/// One login's connections, as a client certificate is part of those.
struct Session {
    proof: Proof,
    authorization: Option<HeaderValue>,
    send: Sender,
}

pub struct Transport {
    url: Url,
    proxy: Option<Url>,
    server_name: Option<ServerName<'static>>,
    ca: Option<Vec<u8>>,
    is_insecure: bool,
    identity: Option<Vec<u8>>,
    login: Login,
    session: Mutex<Option<Arc<Session>>>,
}

fn sender(connector: impl Connect + Clone + Send + Sync + 'static) -> Sender {
    let client = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    Box::new(move |request| {
        client.request(request).map_ok(|answer| answer.map(reqwest::Body::wrap)).err_into().boxed()
    })
}

fn sensitive(value: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(value)
        .map_err(|_| unusable("its token holds a line break or a control character"))?;
    value.set_sensitive(true);
    Ok(value)
}

impl Transport {
    /// Logs in, with no time limit, as that may take a person.
    pub(super) async fn open(choice: &Choice, connection: &Connection) -> Result<Arc<Self>> {
        let server = &choice.server;
        let address = server.server.as_deref().unwrap_or_default();
        let url =
            Url::parse(&if address.contains("://") { address.into() } else { format!("http://{address}") });
        let url = url.map_err(|error| unusable(format!("its server is not a URL: {error}")))?;
        let proxy = match &server.proxy_url {
            Some(address) => {
                Some(proxy::parse(address).ok_or_else(|| unusable("its proxy-url is not a URL"))?)
            }
            None => proxy::for_url(&url),
        };
        let server_name = server.tls_server_name.clone().map(ServerName::try_from).transpose();
        let mut transport = Self {
            proxy,
            server_name: server_name.map_err(|_| unusable("its tls-server-name is not a host name"))?,
            ca: None,
            is_insecure: server.insecure_skip_tls_verify,
            identity: None,
            login: Login::Fixed(None),
            session: Mutex::default(),
            url,
        };
        // As in client-go, no login goes over plain HTTP.
        if transport.url.scheme() == "https" {
            transport.ca = server.ca().map_err(unusable)?;
            (transport.identity, transport.login) =
                (login::identity(&choice.user)?, Login::of(choice, connection)?);
        }
        transport.session(None).await?;
        Ok(transport.into())
    }

    pub(super) fn has_login_to_lend(&self) -> bool {
        matches!(self.login, Login::Plugin(..) | Login::Oidc(_))
    }

    /// With the kubeconfig's own certificate, if the login brings none.
    pub(super) async fn proof(&self) -> Result<Proof> {
        let mut proof = self.session(None).await?.proof.clone();
        // Go picks the certificate and the key from a PEM text that has both.
        let own = self.identity.as_deref().map(|pem| String::from_utf8_lossy(pem).into_owned());
        proof.identity = proof.identity.or(own.map(|pem| (pem.clone(), pem)));
        Ok(proof)
    }

    fn connect(&self, identity: Option<&[u8]>) -> Result<Sender> {
        let trust = if self.is_insecure {
            Trust::Anyone
        } else {
            self.ca.as_deref().map_or(Trust::System, Trust::Only)
        };
        let with_tls = |config| HttpsConnectorBuilder::new().with_tls_config(config).https_or_http();
        let mut to_server = with_tls(tls::client_config(trust, identity).map_err(unusable)?);
        if let Some(name) = &self.server_name {
            to_server = to_server.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        let (to_server, mut tcp) = (to_server.enable_http1(), HttpConnector::new());
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(Duration::from_secs(30)));
        let Some(proxy) = &self.proxy else { return Ok(sender(to_server.wrap_connector(tcp))) };

        let (host, port) =
            (proxy.host_str().unwrap_or_default(), proxy.port_or_known_default().unwrap_or(1080));
        let address: Uri = format!("{}://{host}:{port}", proxy.scheme()).parse().map_err(unusable)?;
        if proxy.scheme() == "socks5h" {
            let mut socks = SocksV5::new(address, tcp);
            if let Some((user, password)) = proxy::login(proxy) {
                socks = socks.with_auth(user, password);
            }
            return Ok(sender(to_server.wrap_connector(socks)));
        }
        // Go verifies an HTTPS proxy with the cluster's CA.
        let of_proxy = if let Trust::Only(ca) = trust { Trust::SystemAnd(ca) } else { trust };
        let to_proxy = with_tls(tls::client_config(of_proxy, identity).map_err(unusable)?).enable_http1();
        let mut tunnel = Tunnel::new(address, to_proxy.wrap_connector(tcp));
        if let Some((user, password)) = proxy::login(proxy) {
            tunnel = tunnel.with_auth(sensitive(&basic(&user, &password))?);
        }
        Ok(sender(to_server.wrap_connector(tunnel)))
    }

    /// The current one, or a new one if that has expired or is `refused`.
    async fn session(&self, refused: Option<&Arc<Session>>) -> Result<Arc<Session>> {
        let mut current = self.session.lock().await;
        let is_usable = |session: &&Arc<Session>| {
            session.proof.expiry.is_none_or(|expiry| expiry > jiff::Timestamp::now())
                && refused.is_none_or(|refused| !Arc::ptr_eq(refused, session))
        };
        if let Some(session) = current.as_ref().filter(is_usable) {
            return Ok(session.clone());
        }
        let proof = self.login.prove().await?;
        let issued =
            proof.identity.as_ref().map(|(certificate, key)| format!("{certificate}\n{key}").into_bytes());
        let session = Session {
            authorization: self.login.authorization(&proof).as_deref().map(sensitive).transpose()?,
            send: self.connect(issued.as_deref().or(self.identity.as_deref()))?,
            proof,
        };
        Ok(current.insert(session.into()).clone())
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> Answer {
        let (head, body) = request.into_parts();
        let request: Request<Bytes> = Request::from_parts(head, body.collect_bytes().await?);
        let send = |session: &Session| {
            let mut request = request.clone().map(Body::from);
            request
                .headers_mut()
                .extend(session.authorization.clone().map(|value| (header::AUTHORIZATION, value)));
            let warnings = request.extensions().get::<Warnings>().cloned();
            (session.send)(request)
                .inspect_ok(move |answer| warnings.iter().for_each(|it| it.note(answer.headers())))
        };
        let session = self.session(None).await.map_err(|failure| failure.message)?;
        let answer = send(&session).await?;
        if answer.status() != StatusCode::UNAUTHORIZED || matches!(self.login, Login::Fixed(_)) {
            return Ok(answer);
        }
        match self.session(Some(&session)).await {
            Ok(renewed) => send(&renewed).await,
            Err(_) => Ok(answer),
        }
    }

    pub(super) fn into_client(
        self: Arc<Self>,
        user: &User,
        retries: Option<RetryPolicy>,
    ) -> Result<kube::Client> {
        let base =
            format!("{}://{}", self.url.scheme(), &self.url[Position::BeforeHost..Position::AfterPath]);
        let mut config = kube::Config::new(base.parse().map_err(unusable)?);
        config.headers.push((
            header::USER_AGENT,
            HeaderValue::from_static(concat!("job-runner/", env!("CARGO_PKG_VERSION"))),
        ));
        if user.as_user.is_some() {
            let (auth, user) = (&mut config.auth_info, user.clone());
            (auth.impersonate, auth.impersonate_uid) = (user.as_user, user.as_uid);
            (auth.impersonate_groups, auth.impersonate_user_extra) = (user.as_groups, user.as_user_extra);
        }
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(retries.map(RetryLayer::new))
            .layer(config.extra_headers_layer().map_err(unusable)?)
            .service_fn(move |request| self.clone().send(request));
        Ok(kube::Client::new(service, "default"))
    }
}
