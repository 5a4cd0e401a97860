//! A way to the API server that counts what it sends, for tests of how much a program reads.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

use crate::{Namespace, admin_kubeconfig, runtime};

pub struct ApiRelay {
    /// The path of the administrator's kubeconfig, with the relay as its server.
    pub kubeconfig: String,
    received: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl ApiRelay {
    pub fn start(ns: &Namespace) -> Self {
        let mut config = admin_kubeconfig();
        let cluster = &mut config["clusters"][0]["cluster"];
        let server: http::Uri = cluster["server"].as_str().unwrap().parse().unwrap();
        let address = (server.host().unwrap().to_owned(), server.port_u16().unwrap_or(443));
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        cluster["server"] = format!("https://{}", listener.local_addr().unwrap()).into();
        cluster["tls-server-name"] = address.0.clone().into();

        let received = Arc::new(AtomicUsize::new(0));
        let count = received.clone();
        let task = runtime().spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(&address).await.unwrap();
                tokio::spawn(relay(client, server, count.clone()));
            }
        });
        Self { kubeconfig: ns.file("relay-kubeconfig", config.to_string()), received, task }
    }

    pub fn bytes_received(&self) -> usize {
        self.received.load(Ordering::Relaxed)
    }
}

impl Drop for ApiRelay {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(mut client: TcpStream, mut server: TcpStream, count: Arc<AtomicUsize>) {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let answers = async {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = from_server.read(&mut buffer).await
            && to_client.write_all(&buffer[..length]).await.is_ok()
        {
            count.fetch_add(length, Ordering::Relaxed);
        }
    };
    tokio::select! {
        _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
        () = answers => {}
    }
}
