//! What a Flux Kustomization builds.

use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;
use job_runner_core::formats::manifest::text_at;
use serde_json::{Value, json};

use super::Foreign;
use crate::{
    input::{files, kustomize::Tree},
    os::read_file,
};

/// The source that `flux bootstrap` makes for the repository that it runs in.
const OWN_SOURCE: &str = "flux-system";

pub(super) fn is_one(document: &Foreign) -> bool {
    document.value["kind"] == "Kustomization" && document.is_of_flux()
}

pub(super) fn source_of(document: &Foreign) -> &str {
    text_at(&document.value, "/spec/sourceRef/name")
}

/// The real folder of its `path`, if that is in the repository of its file. Any repository has a root, so that
/// counts only for the repository's own source, or with `has_one_source`.
pub(super) fn folder_of(document: &Foreign, has_one_source: bool) -> Option<PathBuf> {
    let path = Path::new(text_at(&document.value, "/spec/path").trim_start_matches('/'));
    let file =
        document.file.canonicalize().ok().filter(|file| file.is_file() && !document.is_from_cluster())?;
    let mut above = file.ancestors().skip(1);
    let checkout = above.clone().find(|folder| folder.join(".git").exists());
    if path.file_name().is_none() {
        let is_own = has_one_source || source_of(document) == OWN_SOURCE;
        return checkout.or(file.parent()).filter(|_| is_own).map(Into::into);
    }
    let within = |root: &Path| root.join(path).canonicalize().ok().filter(|folder| folder.is_dir());
    let is_in_checkout =
        |folder: &&Path| folder.parent().is_some() && checkout.is_none_or(|it| folder.starts_with(it));
    checkout.and_then(within).or_else(|| above.by_ref().take_while(is_in_checkout).find_map(within))
}

/// With no kustomization in a folder, Flux takes every manifest below it.
fn resources_in(folder: &Path) -> Vec<PathBuf> {
    if files::kustomization_in(folder).is_some() {
        return vec![folder.into()];
    }
    let (mut found, folders) = files::list(folder).unwrap_or_default();
    found.retain(|file| {
        file.extension().is_some_and(|end| end != "json")
            && !files::is_hidden(file)
            && read_file(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains("kind"))
    });
    found
        .extend(folders.iter().filter(|folder| !folder.is_symlink()).flat_map(|folder| resources_in(folder)));
    found
}

/// Flux writes its fields into the folder's own kustomization, and here they are in one around that.
pub(super) fn tree_of(document: &Foreign, folder: &Path) -> Tree {
    let spec = &document.value["spec"];
    let resources =
        Vec::from_iter(resources_in(folder).iter().map(|path| path.to_string_lossy().into_owned()));
    let mut kustomization = json!({"resources": resources});
    for field in [
        "components",
        "patches",
        "patchesStrategicMerge",
        "patchesJson6902",
        "images",
        "namePrefix",
        "nameSuffix",
    ] {
        kustomization
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.extend(spec.get(field).map(|it| (field.into(), it.clone()))));
    }
    if let Some(components) = kustomization.get_mut("components").and_then(Value::as_array_mut) {
        components.retain(|it| {
            spec["ignoreMissingComponents"] != true || folder.join(it.as_str().unwrap_or_default()).exists()
        });
    }
    if let Some(labels) = spec["commonMetadata"].get("labels") {
        kustomization["labels"] = json!([{"pairs": labels}]);
    }
    // The folder's own namespace reaches the components too.
    let own = Tree::of_folder(folder).own_kustomization()["namespace"].clone();
    if let Some(namespace) =
        [&spec["targetNamespace"], &own].into_iter().find(|it| it.as_str().is_some_and(|it| !it.is_empty()))
    {
        kustomization["namespace"] = namespace.clone();
    }
    Tree::of(folder, kustomization)
}

/// Why Flux may have applied something else than `tree` builds, or elsewhere.
pub(super) fn doubts_of(document: &Foreign, tree: &Tree) -> Vec<String> {
    let spec = &document.value["spec"];
    let is_twice = |field: &&str| !spec[field].is_null() && !tree.own_kustomization()[field].is_null();
    let twice = ["namePrefix", "nameSuffix"].into_iter().filter(is_twice).map(|field| {
        format!("{field} that replaces that of its folder, and here it has both; correct its name")
    });
    let elsewhere =
        "kubeConfig, so it is in another cluster; apply it there, or give it a kubeConfig.secretRef";
    let has = twice.chain(spec["kubeConfig"].is_object().then(|| elsewhere.into()));
    let suspended = "its Flux Kustomization is suspended, so what is installed may differ from its file";
    has.map(|what| format!("its Flux Kustomization has a {what}"))
        .chain((spec["suspend"] == true).then(|| suspended.into()))
        .collect()
}

/// Whether its source is the repository that its own file is in. `None` if that cannot be told.
pub(super) fn is_of_this_repository(document: &Foreign, among: &[&[Foreign]]) -> Option<bool> {
    let all = || among.iter().copied().flatten();
    let bootstrap = || all().find(|it| is_one(it) && source_of(it) == OWN_SOURCE).map(|it| &it.value);
    let Some(holder) = document.applied_by.as_deref().or_else(bootstrap) else { return Some(true) };
    let [own, other] = [holder, &document.value].map(|it| &it["spec"]["sourceRef"]);
    if own["name"] == other["name"] {
        return Some(true);
    }
    let [own, other] = [own, other].map(|source| {
        let is_it = |it: &&Value| {
            it["kind"] == "GitRepository"
                && it["kind"] == source["kind"]
                && it["metadata"]["name"] == source["name"]
        };
        all().map(|it| &it.value).find(is_it).map(|it| &it["spec"])
    });
    let (own, other) = own.zip(other)?;
    // One repository has several addresses, which all end in its name.
    let [own_name, other_name] = [own, other].map(|it| Path::new(text_at(it, "/url")).file_stem());
    let is_same = own["url"] == other["url"] && own["ref"] == other["ref"];
    (is_same || own_name != other_name).then_some(is_same)
}

/// Whether a `.sourceignore` keeps a file from Flux. The nearest one that speaks of it decides.
pub(super) fn is_ignored(file: &Path) -> bool {
    let lists = file.ancestors().skip(1).map(|folder| folder.join(".sourceignore")).filter(|it| it.is_file());
    let mut verdicts =
        lists.map(|list| Gitignore::new(list).0.matched_path_or_any_parents(file, false).map(drop));
    verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
}
