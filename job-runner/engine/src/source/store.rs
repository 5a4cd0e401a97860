//! Charts that have been fetched already, so that releases of one chart fetch it once.

use std::{
    cell::RefCell,
    collections::{HashMap, hash_map::Entry},
    fs::{File, TryLockError},
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use job_runner_core::{
    Result,
    formats::{chart::Chart, digest},
};
use tokio::sync::{Mutex, OnceCell};

use super::{ARCHIVE_BYTES, Download};

/// In the runs of a shared Job: a folder for archives, by their digests.
pub const STORE_VARIABLE: &str = "HELM_JOB_CHART_STORE";
const POLL: Duration = Duration::from_millis(10);
/// For another run's fetch, which may be from a server that never answers.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// What the releases of one command have asked for. They all get one answer, even if the source changes meanwhile.
#[derive(Default)]
pub struct Downloads {
    archives: RefCell<HashMap<String, Rc<OnceCell<Download>>>>,
    commits: RefCell<HashMap<String, Rc<OnceCell<Chart>>>>,
    /// Locked while any is packed, as helms that fetch dependencies share a cache of indexes.
    folders: Mutex<HashMap<PathBuf, Chart>>,
}

impl Downloads {
    /// `request` must hold all that decides the answer, with the credentials. A failure is not kept.
    pub(super) async fn once(
        &self,
        request: String,
        fetch: impl Future<Output = Result<Download>>,
    ) -> Result<Download> {
        let answer = self.archives.borrow_mut().entry(request).or_default().clone();
        answer.get_or_try_init(|| fetch).await.cloned()
    }

    /// The same for a chart from git.
    pub(super) async fn of_commit(
        &self,
        request: String,
        fetch: impl Future<Output = Result<Chart>>,
    ) -> Result<Chart> {
        let answer = self.commits.borrow_mut().entry(request).or_default().clone();
        answer.get_or_try_init(|| fetch).await.cloned()
    }

    pub(super) async fn folder(
        &self,
        path: &Path,
        pack: impl Future<Output = Result<Chart>>,
    ) -> Result<Chart> {
        Ok(match self.folders.lock().await.entry(path.into()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(pack.await?).clone(),
        })
    }
}

async fn locked_entry(digest: &str) -> Option<File> {
    let folder = PathBuf::from(std::env::var_os(STORE_VARIABLE).filter(|_| digest::is_valid(digest))?);
    let file =
        File::options().read(true).write(true).create(true).truncate(false).open(folder.join(digest)).ok()?;
    let lock = async {
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(LONGEST_WAIT, lock).await.ok().map(|()| file)
}

/// The archive with this digest, if another run of the Job has fetched it. Each run learns the digest from the source
/// with its own credentials, and checks it, so no run can give another a chart.
pub(super) async fn by_digest(digest: &str, fetch: impl Future<Output = Result<Vec<u8>>>) -> Result<Vec<u8>> {
    let Some(mut file) = locked_entry(digest).await else { return fetch.await };
    let mut stored = Vec::new();
    if (&file).take(ARCHIVE_BYTES).read_to_end(&mut stored).is_ok() && digest::of(&stored) == digest {
        return Ok(stored);
    }
    let archive = fetch.await?;
    // The next run fetches it again.
    let _ = file.set_len(0).and_then(|()| file.rewind()).and_then(|()| file.write_all(&archive));
    Ok(archive)
}
