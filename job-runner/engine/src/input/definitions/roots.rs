//! Following the kustomizations in the input, Flux's and kustomize's own, from those that no other leads to.

use std::{
    collections::{HashSet, VecDeque},
    ffi::OsString,
    path::{Path, PathBuf},
    rc::Rc,
};

use job_runner_core::Result;
use serde_json::Value;

use super::{Foreign, cluster_of, kustomizations, post_build, read_manifest, read_stream};
use crate::{
    input::{
        Request,
        entry::Stream,
        files::{self, ManifestFile},
        kustomize::{self, Tree},
    },
    os::{Cancellation, Progress, read_file},
};

/// A kustomization with none of these words in its files leads to nothing that `import` reads.
const WORDS: [&str; 5] = ["fluxcd.io", "cattle.io", "argoproj.io", "onfigMap", "ecretGenerator"];

#[derive(Default)]
pub(super) struct Input {
    /// By `-k`.
    pub built: Vec<Foreign>,
    /// Of the files, as they are written.
    pub documents: Vec<Foreign>,
    pub kustomizations: Vec<PathBuf>,
}

/// A kustomization as its file has it.
struct Candidate {
    /// Real paths, as are those of `covered`.
    file: PathBuf,
    folder: PathBuf,
    /// `None` for kustomize's own.
    of_flux: Option<Foreign>,
    covered: HashSet<PathBuf>,
}

struct Walk<'a> {
    request: &'a Request<'a>,
    cancellation: &'a Cancellation,
    written: &'a [Foreign],
    has_one_source: bool,
    found: Vec<Foreign>,
    /// Flux Kustomizations that a build has given.
    waiting: VecDeque<Foreign>,
    followed: HashSet<String>,
    /// The files that a build has read.
    covered: HashSet<PathBuf>,
    /// Those that a Flux Kustomization builds.
    folders: Vec<PathBuf>,
    root: usize,
    cluster: Option<OsString>,
}

fn real(file: &Path) -> PathBuf {
    let parent = file.parent().and_then(|parent| Path::new(".").join(parent).canonicalize().ok());
    parent.zip(file.file_name()).map_or(file.into(), |(parent, name)| parent.join(name))
}

/// From the working folder, if it is in there.
fn shown(path: &Path) -> PathBuf {
    let within =
        std::env::current_dir().ok().and_then(|here| path.strip_prefix(here.canonicalize().ok()?).ok());
    within.map_or(path.into(), |it| if it == Path::new("") { ".".into() } else { it.into() })
}

impl Walk<'_> {
    fn keep(&mut self, documents: Vec<Foreign>, by: Option<&Foreign>, doubts: &[String]) {
        let applied_by = by.map(|by| Rc::new(by.value.clone()));
        for mut document in documents {
            document.doubts.extend_from_slice(doubts);
            if by.is_some() && kustomizations::is_ignored(&real(&document.file)) {
                document
                    .doubts
                    .push("a .sourceignore keeps its file from Flux, so it may not be installed".into());
            }
            (document.applied_by, document.root) = (applied_by.clone(), self.root);
            document.cluster.clone_from(&self.cluster);
            self.waiting.extend(kustomizations::is_one(&document).then(|| document.clone()));
            self.found.push(document);
        }
    }

    /// What cannot be built is taken as it is written, with a doubt.
    async fn build(&mut self, tree: Tree, by: Option<&Foreign>, mut doubts: Vec<String>) -> Result<()> {
        let (mut files, folder) = (tree.files(), shown(tree.root()));
        let has_word = |file: &PathBuf| {
            read_file(file)
                .is_ok_and(|bytes| WORDS.iter().any(|word| String::from_utf8_lossy(&bytes).contains(word)))
        };
        if !files.iter().any(has_word) {
            return Ok(());
        }
        self.covered.extend(files.iter().cloned());
        let (options, silent) = (["--load-restrictor=LoadRestrictionsNone"], Progress::silent());
        let built = kustomize::build_tree(&folder, tree, &options, self.cancellation, &silent).await;
        let documents =
            built.and_then(|built| read_stream(&Stream::Built(built.into()), self.request, by.is_some()));
        self.cancellation.check()?;
        let documents = documents.unwrap_or_else(|failure| {
            doubts.push(format!(
                "it is taken as its file has it, as its kustomization cannot be built: {}",
                failure.message
            ));
            files.sort();
            files.dedup();
            let read = |file: &PathBuf| {
                read_manifest(ManifestFile { path: shown(file), named_folder: None }, self.request)
            };
            files.iter().filter(|file| !files::is_kustomization(file)).flat_map(read).flatten().collect()
        });
        self.keep(documents, by, &doubts);
        Ok(())
    }

    async fn follow_one(&mut self, mut document: Foreign) -> Result<()> {
        let (written, among) = (document.value.clone(), [&self.found, self.written]);
        post_build::substitute_kustomization(&mut document, &among, self.request.variables);
        let is_own = kustomizations::is_of_this_repository(&document, &among);
        let folder =
            kustomizations::folder_of(&document, self.has_one_source).filter(|_| is_own != Some(false));
        let Some(folder) = folder else { return Ok(()) };
        let identity = |it: &Value| [&it["metadata"]["namespace"], &it["metadata"]["name"]].map(Value::clone);
        let key = format!(
            "{} {:?} {folder:?} {}",
            self.root,
            identity(&written),
            written["spec"]["targetNamespace"]
        );
        if !self.followed.insert(key.clone()) {
            return Ok(());
        }
        let tree = kustomizations::tree_of(&document, &folder);
        let mut doubts = [document.doubts.clone(), kustomizations::doubts_of(&document, &tree)].concat();
        doubts.extend(is_own.is_none().then(|| {
            let source = kustomizations::source_of(&document);
            format!(
                "its Flux Kustomization reads the source `{source}`, which may have other files than these"
            )
        }));
        self.folders.push(folder);
        let (found, waiting) = (self.found.len(), self.waiting.len());
        self.build(tree, Some(&document), doubts).await?;
        // That of a bootstrap applies itself, with any patches, and from then on those count.
        let is_patched =
            |it: &&Foreign| identity(&it.value) == identity(&written) && it.value["spec"] != written["spec"];
        let patched =
            self.waiting.range(waiting..).find(is_patched).filter(|_| document.applied_by.is_none());
        if let Some(patched) = patched.cloned() {
            self.found.truncate(found);
            self.waiting.truncate(waiting);
            self.followed.remove(&key);
            self.waiting.push_front(patched);
        }
        Ok(())
    }

    async fn follow_waiting(&mut self) -> Result<()> {
        while let Some(document) = self.waiting.pop_front() {
            self.follow_one(document).await?;
        }
        Ok(())
    }

    /// For a file that no build has read.
    fn doubts_of(&self, file: &Path) -> Vec<String> {
        let beside = file.parent().and_then(files::kustomization_in).filter(|it| self.covered.contains(it));
        let is_passed_over = beside.is_some() || self.folders.iter().any(|folder| file.starts_with(folder));
        let doubt =
            || format!("no kustomization lists {}, so it may not be installed", shown(file).display());
        Vec::from_iter(is_passed_over.then(doubt))
    }

    fn candidates(&self, files: &[PathBuf]) -> Vec<Candidate> {
        let of_flux = self.written.iter().filter(|it| kustomizations::is_one(it)).filter_map(|document| {
            let folder = kustomizations::folder_of(document, self.has_one_source)?;
            let covered = kustomizations::tree_of(document, &folder).files().into_iter().collect();
            Some(Candidate { file: real(&document.file), folder, of_flux: Some(document.clone()), covered })
        });
        let own = files.iter().map(|file| real(file)).filter_map(|file| {
            let tree = Tree::of_folder(file.parent()?);
            let (folder, covered) = (tree.root().to_owned(), tree.files().into_iter().collect());
            (tree.own_kustomization()["kind"] != "Component").then_some(Candidate {
                file,
                folder,
                of_flux: None,
                covered,
            })
        });
        let mut all: Vec<_> = of_flux.chain(own).collect();
        // What leads to a Flux Kustomization comes first, as the path of that may have a variable.
        let of_flux: HashSet<_> =
            self.written.iter().filter(|it| kustomizations::is_one(it)).map(|it| real(&it.file)).collect();
        all.sort_by_key(|it| {
            (it.of_flux.is_none() && it.covered.is_disjoint(&of_flux), it.file.components().count())
        });
        all
    }
}

/// Every document as a kustomization builds it, and then those of the files that none reads.
pub(super) async fn follow(
    input: Input,
    request: &Request<'_>,
    cancellation: &Cancellation,
) -> Result<Vec<Foreign>> {
    let all = || input.documents.iter().chain(&input.built).filter(|it| kustomizations::is_one(it));
    let has_one_source = HashSet::<_>::from_iter(all().map(kustomizations::source_of)).len() == 1;
    let (found, waiting, followed, covered, folders) = Default::default();
    let written = &input.documents;
    let mut walk = Walk {
        request,
        cancellation,
        written,
        has_one_source,
        found,
        waiting,
        followed,
        covered,
        folders,
        root: 1,
        cluster: None,
    };
    walk.keep(input.built, None, &[]);
    walk.follow_waiting().await?;
    let mut candidates = walk.candidates(&input.kustomizations);
    loop {
        candidates.retain(|candidate| !walk.covered.contains(&candidate.file));
        let is_outermost = |it: &Candidate| {
            !candidates.iter().any(|other| other.file != it.file && other.covered.contains(&it.file))
        };
        // A circle starts at the Flux Kustomization that applies itself.
        let is_bootstrap = |it: &Candidate| it.of_flux.is_some() && it.covered.contains(&it.file);
        let next = candidates.iter().position(is_outermost).or(candidates.iter().position(is_bootstrap));
        let Some(next) = next.or((!candidates.is_empty()).then_some(0)) else { break };
        let Candidate { file, folder, of_flux, .. } = candidates.remove(next);
        (walk.root, walk.cluster) = (walk.root + 1, cluster_of(&file));
        let doubts = walk.doubts_of(&file);
        match of_flux {
            Some(document) => {
                // Those of one file are of one cluster.
                let beside =
                    candidates.extract_if(.., |other| other.file == file).filter_map(|it| it.of_flux);
                let all = [document].into_iter().chain(beside);
                walk.waiting.extend(all.map(|it| Foreign {
                    doubts: doubts.clone(),
                    root: walk.root,
                    cluster: walk.cluster.clone(),
                    ..it
                }));
            }
            None => walk.build(Tree::of_folder(&folder), None, doubts).await?,
        }
        walk.follow_waiting().await?;
    }
    let unread = written
        .iter()
        .map(|document| (real(&document.file), document))
        .filter(|(file, _)| !walk.covered.contains(file));
    let unread = Vec::from_iter(
        unread.map(|(file, document)| Foreign { doubts: walk.doubts_of(&file), ..document.clone() }),
    );
    Ok([walk.found, unread].concat())
}
