//! Reading a bundle in place. Nothing is unpacked, and nothing is trusted before all of it is checked.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use helm_job_api::Reason;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{INDEX_DEPTH, blobs_of};
use crate::{
    Failure, Result,
    formats::{
        digest,
        manifest::{each, text_at},
    },
    registry::{MANIFEST_BYTES, Manifest},
};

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
    pub index: Value,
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
        let mut archive = Self { path: path.into(), file, blobs, index: Value::Null };
        archive.index = archive.json(index)?.1;
        Ok(archive)
    }

    fn json(&self, extent: Extent) -> Result<(Vec<u8>, Value)> {
        let mut bytes = vec![0; extent.size.min(MANIFEST_BYTES) as usize];
        self.file.read_exact_at(&mut bytes, extent.offset).map_err(|error| damaged(&self.path, error))?;
        let json = serde_json::from_slice(&bytes)
            .map_err(|_| damaged(&self.path, "an index or manifest is not JSON"))?;
        Ok((bytes, json))
    }

    pub fn extent(&self, descriptor: &Value) -> Result<Extent> {
        let digest = text_at(descriptor, "/digest");
        self.blobs
            .get(digest)
            .copied()
            .ok_or_else(|| damaged(&self.path, format!("it lacks blob `{}`", digest.escape_debug())))
    }

    /// The manifests under a descriptor, each after those it lists, once all their blobs are known to be here.
    pub fn manifests(&self, descriptor: &Value, depth: usize) -> Result<Vec<Manifest>> {
        let (bytes, json) = self.json(self.extent(descriptor)?)?;
        let mut manifests = Vec::new();
        for child in each(&json["manifests"]) {
            if depth == INDEX_DEPTH || manifests.len() > 10_000 {
                return Err(damaged(&self.path, "its indexes are nested too deeply"));
            }
            manifests.extend(self.manifests(child, depth + 1)?);
        }
        blobs_of(&json).try_for_each(|blob| self.extent(blob).map(drop))?;
        let [media_type, digest] =
            ["/mediaType", "/digest"].map(|pointer| text_at(descriptor, pointer).to_owned());
        manifests.push(Manifest { bytes, json, media_type, digest });
        Ok(manifests)
    }
}
