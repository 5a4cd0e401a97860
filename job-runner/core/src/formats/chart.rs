//! A chart archive, read in memory: its identity, its crds/ folders, and what its templates may do.

use std::{collections::BTreeMap, io::Read, path::Path};

use helm_job_api::{Reason, report::ChartInfo};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    Failure, Result,
    formats::{digest, manifest::text_at, yaml},
    limits,
};

/// A gzip comment. ConfigMaps store it.
const FROM_FOLDER: &str = "a chart folder";
pub const LFS_HINT: &str = "in a checkout, run `git lfs pull`; chart.git fetches no LFS files, so commit them without LFS \
    or publish the chart; list in .helmignore those that the chart does not need";

/// By path within a chart.
pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone)]
pub struct Chart {
    pub info: ChartInfo,
    /// Chart.yaml.
    pub metadata: Value,
    pub archive: Vec<u8>,
    pub published: Published,
    /// Why a subchart's dependency could not be fetched. That matters only if the values switch it on.
    pub fetch_failure: Option<Failure>,
    /// With each subchart `NAME.tgz` unpacked in place, as `NAME.packed/`.
    files: Files,
}

/// What its source holds beside a chart's archive.
#[derive(Clone, Default)]
pub struct Published {
    /// The .prov file, if it was asked for.
    pub provenance: Option<Vec<u8>>,
    /// The digest of the OCI manifest that led to the archive.
    pub manifest: Option<String>,
    /// The tag, the digest or the version in an index that it was asked for by.
    pub asked_as: String,
}

fn malformed(cause: impl std::fmt::Display) -> Failure {
    Failure::new(Reason::ChartNotFound, format!("this is not a chart archive: {cause}"), "check chart.url")
}

/// The path within the chart or subchart that holds the file.
pub fn own_path(mut path: &str) -> &str {
    while let Some((_, within)) = path.strip_prefix("charts/").and_then(|rest| rest.split_once('/')) {
        path = within;
    }
    path
}

fn is_crd_file(path: &str) -> bool {
    own_path(path).starts_with("crds/")
        && [".yaml", ".yml", ".json"].iter().any(|end| path.to_lowercase().ends_with(end))
}

/// Whether this is what git holds in place of a file that is stored in Git LFS.
pub fn is_lfs_pointer(content: &[u8]) -> bool {
    let starts = ["version https://git-lfs.github.com/spec/v1", "version https://hawser.github.com/spec/v1"];
    content.len() < 1024
        && starts.iter().any(|start| content.starts_with(start.as_bytes()))
        && holds(content, "\noid sha256:")
        && holds(content, "\nsize ")
}

/// The archive of the subchart that was unpacked into this folder, if it was packed.
pub fn packed_as(folder: &str) -> Option<String> {
    folder.strip_suffix(".packed/").map(|stem| format!("{stem}.tgz"))
}

fn unpack(archive: &[u8], prefix: &str, files: &mut Files, room: &mut u64) -> Result<()> {
    if is_lfs_pointer(archive) {
        let name = packed_as(prefix).map_or("the chart's archive".into(), |path| format!("`{path}`"));
        let message = format!("{name} is a Git LFS pointer, and not the file itself");
        return Err(Failure::new(Reason::ChartNotFound, message, LFS_HINT));
    }
    let too_large = || {
        let message = format!(
            "the chart unpacks to more than the limit of {}",
            limits::show(limits::UNPACKED_CHART_BYTES)
        );
        Failure::new(Reason::ReleaseTooLarge, message, "leave large files out with .helmignore")
    };
    // The limit is on the stream, so that headers and skipped entries count too.
    let mut tar = tar::Archive::new(flate2::read::MultiGzDecoder::new(archive).take(*room + 1));
    let mut subcharts = Vec::new();
    let read = (|| {
        for entry in tar.entries()? {
            let mut entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
            let Some((_, path)) = path.split_once('/').filter(|_| entry.header().entry_type().is_file())
            else {
                continue;
            };
            let parts: Vec<_> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
            if parts.contains(&"..") {
                return Err(std::io::Error::other("a file's path leads outside the chart"));
            }
            let path = format!("{prefix}{}", parts.join("/"));
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            if own_path(&path).starts_with("charts/") && path.ends_with(".tgz") {
                subcharts.push((path, content));
            } else {
                files.insert(path, content);
            }
        }
        Ok(())
    })();
    *room = tar.into_inner().limit().checked_sub(1).ok_or_else(too_large)?;
    read.map_err(malformed)?;
    for (path, content) in subcharts {
        if path.matches("charts/").count() > limits::SUBCHART_DEPTH {
            let message = format!("subcharts are nested deeper than the limit of {}", limits::SUBCHART_DEPTH);
            return Err(Failure::invalid(message, "flatten the chart's dependencies"));
        }
        unpack(&content, &format!("{}.packed/", path.trim_end_matches(".tgz")), files, room)?;
    }
    Ok(())
}

fn holds(content: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(content).contains(text)
}

impl Chart {
    pub fn from_archive(archive: Vec<u8>) -> Result<Self> {
        let mut files = BTreeMap::new();
        unpack(&archive, "", &mut files, &mut { limits::UNPACKED_CHART_BYTES })?;
        let metadata = files.get("Chart.yaml").ok_or_else(|| malformed("it has no Chart.yaml"))?;
        if metadata.len() as u64 > limits::CHART_YAML_BYTES {
            return Err(Failure::invalid(
                limits::exceeded("Chart.yaml", limits::CHART_YAML_BYTES),
                "shorten it",
            ));
        }
        let metadata = yaml::decode("Chart.yaml", metadata)?;
        let metadata = yaml::documents_of_text(&metadata).map_err(|error| error.in_file("Chart.yaml"))?;
        let field = |pointer| text_at(metadata.first().unwrap_or(&Value::Null), pointer).to_owned();
        let info = ChartInfo {
            name: field("/name"),
            version: field("/version"),
            app_version: field("/appVersion"),
            digest: digest::of(&archive),
            ..ChartInfo::default()
        };
        Ok(Self {
            info,
            metadata: metadata.into_iter().next().unwrap_or_default(),
            archive,
            published: Published::default(),
            fetch_failure: None,
            files,
        })
    }

    pub fn from_files(files: &Files) -> Result<Self> {
        let mut tar =
            tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (path, content) in files {
            append(&mut tar, path, content)?;
        }
        Self::from_archive(tar.into_inner()?.finish()?)
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn unpacked_size(&self) -> usize {
        self.files.values().map(Vec::len).sum()
    }

    pub fn file(&self, path: &str) -> Option<&[u8]> {
        let parts: Vec<_> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
        self.files.get(&parts.join("/")).map(Vec::as_slice)
    }

    /// Whether a template hands an encrypted values.yaml on, as to an operator that decrypts it.
    pub fn reads_sops_metadata(&self) -> bool {
        self.files
            .iter()
            .any(|(path, content)| path.starts_with("templates/") && holds(content, ".Values.sops"))
    }

    /// All but the lock files, which carry the time they were made.
    fn lasting_files(&self) -> impl Iterator<Item = (&String, &Vec<u8>)> {
        self.files.iter().filter(|(path, _)| !["Chart.lock", "requirements.lock"].contains(&own_path(path)))
    }

    /// An archive of a folder's chart that has the same bytes each time, and says where it is from.
    pub fn repacked(&self) -> std::io::Result<Vec<u8>> {
        let gzip =
            flate2::GzBuilder::new().comment(FROM_FOLDER).write(Vec::new(), flate2::Compression::best());
        let mut tar = tar::Builder::new(gzip);
        for (path, content) in self.lasting_files() {
            append(&mut tar, path, content)?;
        }
        tar.into_inner()?.finish()
    }

    /// The same chart, which helm renders as if it had this version.
    pub fn rendered_as(mut self, version: &str) -> Result<Self> {
        let documents = yaml::load("Chart.yaml", &self.files["Chart.yaml"])?;
        let mut metadata = documents.first().map(yaml::Located::value).unwrap_or_default();
        metadata["version"] = version.into();
        self.files.insert("Chart.yaml".into(), yaml::to_string(&metadata).into());
        Ok(Self { archive: self.repacked()?, ..self })
    }

    /// Whether [`Self::repacked`] made its archive.
    pub fn is_repacked(&self) -> bool {
        let gzip = flate2::read::GzDecoder::new(self.archive.as_slice());
        gzip.header().and_then(flate2::GzHeader::comment) == Some(FROM_FOLDER.as_bytes())
    }

    /// For a folder, whose archive carries the time it was made.
    pub fn identified_by_content(mut self) -> Self {
        let mut hasher = Sha256::new();
        for (path, content) in self.lasting_files() {
            hasher.update(format!("{path}\0{}\0", content.len()));
            hasher.update(content);
        }
        self.info.digest = digest::finish(hasher);
        self
    }

    /// `helm package` drops the dependencies in a Chart.yaml of apiVersion v1, and writes two subcharts of one name, as
    /// two versions under aliases are, to one folder.
    pub fn is_changed_by_packaging(&self) -> bool {
        let mut subcharts = std::collections::HashSet::new();
        self.files.iter().filter(|(path, _)| own_path(path) == "Chart.yaml").any(|(path, content)| {
            let documents = yaml::load(path, content).unwrap_or_default();
            let metadata = documents.first().map(|document| document.value()).unwrap_or_default();
            let parent = path.rsplitn(3, '/').nth(2);
            ["", "v1"].contains(&text_at(&metadata, "/apiVersion")) && metadata["dependencies"].is_array()
                || !subcharts.insert((parent, metadata["name"].to_string()))
        })
    }

    fn templates(&self) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
        let templates = self.files.iter().filter(|(path, _)| own_path(path).starts_with("templates/"));
        templates.map(|(_, content)| String::from_utf8_lossy(content))
    }

    /// Whether a `{{ }}` action of the chart or a subchart holds this text.
    pub fn has_action_with(&self, text: &str) -> bool {
        let holds_it =
            |after_start: &str| after_start.split("}}").next().is_some_and(|action| action.contains(text));
        self.templates().any(|template| template.contains(text) && template.split("{{").skip(1).any(holds_it))
    }

    /// Every file but the CRDs: a template can render any of them.
    pub fn texts(&self) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
        self.files
            .iter()
            .filter(|(path, _)| !is_crd_file(path))
            .map(|(_, content)| String::from_utf8_lossy(content))
    }

    /// The files of every crds/ folder, enabled or not.
    pub fn crd_files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.files
            .iter()
            .filter(|(path, _)| is_crd_file(path))
            .map(|(path, content)| (path.as_str(), content.as_slice()))
    }

    /// Whether values can switch off a subchart that has a crds/ folder.
    pub fn has_conditional_crds(&self) -> bool {
        let lists_dependencies = |path: &str| ["Chart.yaml", "requirements.yaml"].contains(&own_path(path));
        self.crd_files().any(|(path, _)| path.starts_with("charts/"))
            && self.files.iter().any(|(path, content)| {
                lists_dependencies(path) && (holds(content, "condition") || holds(content, "tags"))
            })
    }

    /// Writes the chart with no templates, and with each CRD file holding only `#crd N`, its place in
    /// [`Self::crd_files`]. Rendering that tells which subcharts helm enables, and cannot fail in a template.
    pub fn write_outline(&self, folder: &Path) -> std::io::Result<()> {
        let is_structure =
            |path: &str| ["Chart.yaml", "requirements.yaml", "values.yaml"].contains(&own_path(path));
        let structure = self
            .files
            .iter()
            .filter(|(path, _)| is_structure(path))
            .map(|(path, content)| (path.as_str(), content.clone()));
        let markers = self
            .crd_files()
            .enumerate()
            .map(|(index, (path, _))| (path, format!("#crd {index}\n").into_bytes()));
        structure.chain(markers).try_for_each(|(path, content)| write(folder, path, &content))
    }

    /// Writes the chart with the output of some templates passed through Go template actions that edit
    /// `$text`. The templates are named as helm's `# Source:` lines name them.
    pub fn write_filtered(&self, folder: &Path, sources: &[String], actions: &str) -> std::io::Result<()> {
        let is_named = |path: &str| {
            sources.iter().any(|source| {
                source.split_once('/').is_some_and(|(_, source)| own_path(source) == own_path(path))
            })
        };
        // The archive is already without what .helmignore lists.
        for (path, content) in self.files.iter().filter(|(path, _)| *path != ".helmignore") {
            let Some(name) = own_path(path).strip_prefix("templates/").filter(|_| is_named(path)) else {
                write(folder, path, content)?;
                continue;
            };
            // A leading underscore makes it a partial, which renders only where it is included.
            let partial = format!("_unfiltered-{}", helm_job_api::names::hash(name, 16));
            write(folder, &format!("{}{partial}", &path[..path.len() - name.len()]), content)?;
            let wrapper = format!(
                r#"{{{{ $text := include (print .Template.BasePath "/{partial}") . }}}}{actions}{{{{ $text }}}}"#
            );
            write(folder, path, wrapper.as_bytes())?;
        }
        Ok(())
    }
}

/// Writes a file of a chart into its folder.
pub fn write(folder: &Path, path: &str, content: &[u8]) -> std::io::Result<()> {
    let file = folder.join(path);
    std::fs::create_dir_all(file.parent().unwrap_or(folder))?;
    std::fs::write(file, content)
}

/// Adds a file of a chart to its archive.
fn append(tar: &mut tar::Builder<impl std::io::Write>, path: &str, content: &[u8]) -> std::io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(0o644);
    tar.append_data(&mut header, format!("chart/{path}"), content)
}
