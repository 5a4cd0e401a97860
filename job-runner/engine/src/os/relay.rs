//! This program as another's plugin. It only asks the first process over a socket, so that the work and its errors
//! stay there.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use tokio::{
    io::AsyncWriteExt,
    net::{UnixListener, UnixStream},
};

use super::scratch::{self, TempDir};

/// The first argument of the relay.
pub const VERB: &str = "__relay";

/// A socket in a private folder, and its path.
pub fn listen() -> io::Result<(TempDir, PathBuf, UnixListener)> {
    // A socket's path may have only about 100 bytes.
    let is_short = scratch::root().as_os_str().len() < 70;
    let folder = if is_short { scratch::folder()? } else { scratch::folder_in("/tmp".as_ref())? };
    let socket = folder.path().join("socket");
    UnixListener::bind(&socket).map(|listener| (folder, socket, listener))
}

/// An answer starts with its length, because helm would take cut manifests as an order to delete the rest.
pub async fn answer(stream: &mut UnixStream, text: &str) -> io::Result<()> {
    stream.write_u64(text.len() as u64).await?;
    stream.write_all(text.as_bytes()).await
}

/// Copies stdin to the socket and the answer to stdout.
pub fn run(socket: &Path) -> io::Result<()> {
    let mut stream = std::os::unix::net::UnixStream::connect(socket)?;
    io::copy(&mut io::stdin().lock(), &mut stream)?;
    stream.shutdown(std::net::Shutdown::Write)?;
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    let mut answer = vec![0; u64::from_be_bytes(length) as usize];
    stream.read_exact(&mut answer)?;
    io::stdout().write_all(&answer)?;
    io::stdout().flush()
}
