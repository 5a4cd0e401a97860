//! A proxy that speaks CONNECT and SOCKS5, and takes every connection to one address, so no name is looked up.

use std::{
    io::Result,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

use crate::runtime;

pub struct Proxy {
    /// `host:port`.
    pub address: String,
    connections: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

async fn skip(client: &mut TcpStream, bytes: usize) -> Result<()> {
    client.read_exact(&mut vec![0; bytes]).await.map(drop)
}

async fn greet_socks(client: &mut TcpStream) -> Result<()> {
    let methods = client.read_u8().await?;
    skip(client, methods.into()).await?;
    client.write_all(&[5, 0]).await?;
    skip(client, 3).await?;
    let host = match client.read_u8().await? {
        1 => 4,
        3 => client.read_u8().await?.into(),
        _ => 16,
    };
    skip(client, host + 2).await?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await
}

async fn greet_http(client: &mut TcpStream) -> Result<()> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(client.read_u8().await?);
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await
}

async fn tunnel(mut client: TcpStream, target: String) -> Result<()> {
    if client.read_u8().await? == 5 {
        greet_socks(&mut client).await?
    } else {
        greet_http(&mut client).await?
    }
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(target).await?).await.map(drop)
}

impl Proxy {
    pub fn to(target: &str) -> Self {
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, connections) =
            (listener.local_addr().unwrap().to_string(), Arc::new(AtomicUsize::new(0)));
        let (count, target) = (connections.clone(), target.to_owned());
        let task = runtime().spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(tunnel(client, target.clone()));
            }
        });
        Self { address, connections, task }
    }

    /// Since the last call.
    pub fn was_used(&self) -> bool {
        self.connections.swap(0, Ordering::SeqCst) > 0
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}
