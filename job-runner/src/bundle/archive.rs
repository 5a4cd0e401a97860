//! Reading a bundle in place. Nothing is unpacked, and nothing is trusted before all of it is checked.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use helm_job_api::Reason;
use job_runner_core::{Failure, Result, formats::digest};
use job_runner_engine::registry::{Contents, Descriptor, MANIFEST_BYTES, Manifest};
use sha2::{Digest, Sha256};

use super::INDEX_DEPTH;

/// Where a file's content is in the tar.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub offset: u64,
    pub size: u64,
}

pub(super) struct Archive {
    pub path: PathBuf,
    file: File,
    blobs: HashMap<String, Extent>,
    pub index: Contents,
}

pub(super) fn damaged(path: &Path, problem: impl std::fmt::Display) -> Failure {
    let message = format!("{} is not a whole bundle: {problem}", path.display());
    Failure::new(Reason::VerificationFailed, message, "copy or pack it again; nothing was pushed")
}

fn digest_of(mut content: impl Read) -> std::io::Result<(String, u64)> {
    let (mut hasher, mut buffer, mut size) = (Sha256::new(), vec![0; 256 << 10], 0);
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok((digest::finish(hasher), size)),
            read => {
                hasher.update(&buffer[..read]);
                size += read as u64;
            }
        }
    }
}

/// The blobs and index.json, or what is wrong.
fn scan(file: &File) -> Result<(HashMap<String, Extent>, Extent), String> {
    let cut = |error: std::io::Error| format!("it is truncated or not a tar ({error})");
    let (mut blobs, mut index, mut end) = (HashMap::new(), None, 0);
    let mut tar = tar::Archive::new(file);
    for entry in tar.entries().map_err(cut)? {
        let entry = entry.map_err(cut)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let (kind, extent) =
            (entry.header().entry_type(), Extent { offset: entry.raw_file_position(), size: entry.size() });
        if path.starts_with('/')
            || path.split(['/', '\\']).any(|part| part == "..")
            || !kind.is_file() && !kind.is_dir()
        {
            return Err(format!("`{}` is a link or leads outside the bundle", path.escape_debug()));
        }
        end = extent.offset.saturating_add(extent.size).saturating_add(511) / 512 * 512;
        let path = path.trim_start_matches("./");
        if let Some(hex) = path.strip_prefix("blobs/sha256/").filter(|_| kind.is_file()) {
            match digest_of(entry).map_err(cut)? {
                (_, size) if size < extent.size => return Err("it is truncated".into()),
                (found, _) if found != format!("sha256:{hex}") => {
                    return Err(format!("blob `{}` has the wrong digest, {found}", hex.escape_debug()));
                }
                (found, _) => blobs.insert(found, extent),
            };
        } else if path == "index.json" {
            index = Some(extent);
        }
    }
    // A tar ends with two empty blocks.
    if file.metadata().map_err(cut)?.len() < end.saturating_add(1024) {
        return Err("it is truncated".into());
    }
    Ok((blobs, index.ok_or("it has no index.json")?))
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| {
            Failure::invalid(format!("cannot read {}: {error}", path.display()), "check the path")
        })?;
        let (blobs, index) = scan(&file).map_err(|problem| damaged(path, problem))?;
        let mut archive = Self { path: path.into(), file, blobs, index: Contents::default() };
        archive.index = archive.read(index)?.1;
        Ok(archive)
    }

    fn read(&self, extent: Extent) -> Result<(Vec<u8>, Contents)> {
        let mut bytes = vec![0; extent.size.min(MANIFEST_BYTES) as usize];
        self.file.read_exact_at(&mut bytes, extent.offset).map_err(|error| damaged(&self.path, error))?;
        let contents = serde_json::from_slice(&bytes)
            .map_err(|_| damaged(&self.path, "an index or manifest is malformed"))?;
        Ok((bytes, contents))
    }

    pub fn extent(&self, descriptor: &Descriptor) -> Result<Extent> {
        let digest = &descriptor.digest;
        self.blobs
            .get(digest)
            .copied()
            .ok_or_else(|| damaged(&self.path, format!("it lacks blob `{}`", digest.escape_debug())))
    }

    /// The manifests under a descriptor, each after those it lists, once all their blobs are known to be here.
    pub fn manifests(&self, descriptor: &Descriptor, depth: usize) -> Result<Vec<Manifest>> {
        let (bytes, contents) = self.read(self.extent(descriptor)?)?;
        let mut manifests = Vec::new();
        for child in &contents.manifests {
            if depth == INDEX_DEPTH || manifests.len() > 10_000 {
                return Err(damaged(&self.path, "its indexes are nested too deeply"));
            }
            manifests.extend(self.manifests(child, depth + 1)?);
        }
        contents.blobs().try_for_each(|blob| self.extent(blob).map(drop))?;
        let Descriptor { media_type, digest, .. } = descriptor.clone();
        manifests.push(Manifest { bytes, contents, media_type, digest });
        Ok(manifests)
    }
}
