//! Imports go down only. ARCHITECTURE.md has the same map in words.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use helm_job_tests::project_path;
use syn::{UseTree, visit::Visit};

/// From the top. A module may import those in later rows, and in its own row if that makes no cycle.
const COMMAND_LINE: &[&[&str]] =
    &[&["commands", "fuzzing"], &["output"], &["cli"], &["bundle", "import", "shared_job"]];
const ENGINE: &[&[&str]] = &[
    &["verbs"],
    &["transaction"],
    &["planning"],
    &["export", "contents"],
    &["observe", "secrets"],
    &["owner", "diagnose", "supersession"],
    &["run"],
    &["trust", "history"],
    &["render"],
    &["source", "images"],
    &["signature"],
    &["input", "helm", "registry"],
    &["store"],
    &["cluster", "net"],
    &["os"],
];
const CORE: &[&[&str]] = &[
    &["plan", "testing"],
    &["health", "record", "repair"],
    &["formats", "address", "api_error"],
    &["redact"],
    &["failure", "limits"],
];
const OPERATOR: &[&[&str]] = &[
    &["program"],
    &["controller", "serve"],
    &["chart", "pipeline", "shared_job", "notify"],
    &["cluster"],
    &["context"],
    &["cache", "slots", "pool", "job"],
    &["decide"],
    &["model", "settings", "clock", "deliberate"],
];

/// Only the module that may write can make one, so the functions below it that demand one name it upwards.
const ACCESS_TYPES: [&str; 2] = ["WriteAccess", "StoreAccess"];

/// What one file names outside its tests.
#[derive(Default)]
struct Mentions {
    /// The path of the file's own module.
    module: Vec<String>,
    /// Each path, with `super` resolved and `crate` left in.
    paths: BTreeSet<Vec<String>>,
    methods: BTreeSet<String>,
    /// The path behind each name that a `use` brings in.
    aliases: BTreeMap<String, Vec<String>>,
    /// The paths that it needs for its own code: all but those that it only exports again.
    needs: BTreeSet<Vec<String>>,
}

impl Mentions {
    fn add(&mut self, path: &[String], is_needed: bool) -> Vec<String> {
        let ups = path.iter().take_while(|part| *part == "super").count();
        let base = if ups == 0 { &[] } else { &self.module[..self.module.len() - ups] };
        let mut path = [base, &path[ups..]].concat();
        path.retain(|part| part != "self");
        if path.last().is_some_and(|name| ACCESS_TYPES.contains(&name.as_str())) {
            return path;
        }
        self.paths.insert(path.clone());
        if is_needed {
            self.needs.insert(path.clone());
        }
        path
    }

    fn add_tree(&mut self, prefix: &[String], tree: &UseTree, is_needed: bool) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_tree(&with(&path.ident), &path.tree, is_needed),
            UseTree::Name(name) => {
                let path = self.add(&with(&name.ident), is_needed);
                self.aliases.insert(path.last().unwrap().clone(), path);
            }
            UseTree::Rename(rename) => {
                let path = self.add(&with(&rename.ident), is_needed);
                self.aliases.insert(rename.rename.to_string(), path);
            }
            UseTree::Glob(_) => _ = self.add(&[prefix, &["*".into()]].concat(), is_needed),
            UseTree::Group(group) => {
                group.items.iter().for_each(|item| self.add_tree(prefix, item, is_needed));
            }
        }
    }

    fn is_under(&self, module: &str) -> bool {
        format!("{}::", self.module.join("::")).starts_with(&format!("crate::{module}::"))
    }

    fn names(&self, name: &str) -> bool {
        self.paths.iter().flatten().any(|part| part == name)
    }
}

impl Visit<'_> for Mentions {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(&[], &item.tree, matches!(item.vis, syn::Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string())), true);
        syn::visit::visit_path(self, path);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.methods.insert(call.method.to_string());
        syn::visit::visit_expr_method_call(self, call);
    }

    /// The only modules that are written inline are tests.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn read(path: &Path, module: &[String], found: &mut Vec<Mentions>) {
    let name = path.file_stem().unwrap().to_str().unwrap();
    let own =
        if ["mod", "lib"].contains(&name) { module.to_vec() } else { [module, &[name.into()]].concat() };
    if path.is_dir() && name != "tests" {
        fs::read_dir(path).unwrap().for_each(|entry| read(&entry.unwrap().path(), &own, found));
    } else if path.extension().is_some_and(|it| it == "rs") && !["tests", "fixtures"].contains(&name) {
        let mut mentions = Mentions { module: own, ..Mentions::default() };
        mentions.visit_file(&syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap());
        found.push(mentions);
    }
}

fn files(program: &str) -> Vec<Mentions> {
    let (mut found, source) = (Vec::new(), PathBuf::from(project_path(program)).join("src"));
    for entry in fs::read_dir(source).unwrap() {
        let path = entry.unwrap().path();
        // It only calls the library.
        if !path.ends_with("main.rs") {
            read(&path, &["crate".into()], &mut found);
        }
    }
    found
}

/// The imports between the children of `parent` that go up, or that close a cycle.
fn misdirected(files: &[Mentions], parent: &[&str], rows: &[&[&str]]) -> Vec<String> {
    let child = |path: &[String]| path.get(parent.len()).filter(|_| path[..parent.len()] == *parent).cloned();
    let row = |module: &str| rows.iter().position(|row| row.contains(&module));
    let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
    for file in files {
        let Some(from) = child(&file.module) else { continue };
        assert!(row(&from).is_some(), "`{from}` has no place in the layout");
        let to =
            file.paths.iter().filter_map(|path| child(path)).filter(|to| *to != from && row(to).is_some());
        imports.entry(from.clone()).or_default().extend(to);
    }
    assert_eq!(imports.len(), rows.concat().len(), "the layout names a module that is gone");
    let pairs = imports.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    let upward = pairs.filter(|(from, to)| row(to) < row(from));
    let mut problems: Vec<_> = upward.map(|(from, to)| format!("{from} imports {to}")).collect();
    // What is left once the modules that import nothing are taken away, again and again, is a cycle.
    while let Some(leaf) = imports.iter().find(|(_, all)| all.is_empty()).map(|(name, _)| name.clone()) {
        imports.remove(&leaf);
        imports.values_mut().for_each(|all| _ = all.remove(&leaf));
    }
    problems.extend((!imports.is_empty()).then(|| format!("a cycle among {imports:?}")));
    problems
}

/// Where a path leads.
#[derive(Clone, Copy)]
enum Target<'a> {
    Module(&'a Mentions),
    /// An item that this file defines.
    ItemOf(&'a Mentions),
    /// Another crate, or a local name.
    Elsewhere,
}

fn resolve<'a>(files: &'a [Mentions], from: &'a Mentions, path: &[String]) -> Target<'a> {
    let find = |module: &[String]| files.iter().find(|file| file.module == module);
    let mut target = Target::Module(from);
    for (index, part) in path.iter().enumerate() {
        let Target::Module(file) = target else { break };
        let alias = file.aliases.get(part).filter(|alias| alias[0] != *part);
        let child = find(&[&file.module[..], std::slice::from_ref(part)].concat());
        let is_last = index + 1 == path.len();
        target = match (child, alias) {
            _ if part == "crate" => Target::Module(find(&path[..1]).unwrap()),
            (Some(child), _) if !is_last || !file.aliases.contains_key(part) => Target::Module(child),
            // A function that has the name of its module.
            (Some(child), _) => Target::ItemOf(child),
            (None, Some(alias)) => resolve(files, file, alias),
            (None, None) if index == 0 => Target::Elsewhere,
            (None, None) => Target::ItemOf(file),
        };
    }
    target
}

/// The groups of files and folders, side by side in one folder, that need each other's items.
///
/// A `mod.rs` and what lies beneath it are one module: it may call its children, and they may use what it defines.
/// To its siblings that module counts as a whole, so no circle can hide by passing through a `mod.rs`. An item counts
/// for the file that defines it, whoever exports it.
fn circles(files: &[Mentions]) -> Vec<String> {
    let mut needs = BTreeMap::<String, BTreeSet<String>>::new();
    for file in files {
        for path in &file.needs {
            if let Target::ItemOf(other) = resolve(files, file, path)
                && let Some(fork) = file.module.iter().zip(&other.module).position(|(a, b)| a != b)
            {
                let [from, to] = [file, other].map(|it| it.module[1..=fork].join("::"));
                needs.entry(to.clone()).or_default();
                needs.entry(from).or_default().insert(to);
            }
        }
    }
    let reached_from = |start: &String| {
        let mut reached = BTreeSet::new();
        let mut pending = Vec::from_iter(&needs[start]);
        while let Some(next) = pending.pop() {
            if reached.insert(next) {
                pending.extend(&needs[next]);
            }
        }
        reached
    };
    let reach: BTreeMap<_, _> = needs.keys().map(|file| (file, reached_from(file))).collect();
    let group_of = |file: &String| {
        let group = reach[file].iter().filter(|other| reach[**other].contains(file));
        Vec::from_iter(group.map(|other| other.as_str())).join(", ")
    };
    let groups: BTreeSet<_> = needs.keys().map(group_of).filter(|group| !group.is_empty()).collect();
    groups.into_iter().collect()
}

fn modules_where(files: &[Mentions], holds: impl Fn(&Mentions) -> bool) -> Vec<String> {
    files.iter().filter(|file| holds(file)).map(|file| file.module.join("::")).collect()
}

const NONE: [&str; 0] = [];

#[test]
fn imports_go_down_only() {
    let engine = files("job-runner/engine");
    assert_eq!(misdirected(&files("job-runner"), &["crate"], COMMAND_LINE), NONE);
    assert_eq!(misdirected(&engine, &["crate"], ENGINE), NONE);
    assert_eq!(misdirected(&files("job-runner/core"), &["crate"], CORE), NONE);
    assert_eq!(misdirected(&files("operator"), &["crate"], OPERATOR), NONE);

    let upside_down: Vec<_> = ENGINE.iter().rev().copied().collect();
    assert!(misdirected(&engine, &["crate"], &upside_down).contains(&"planning imports render".into()));
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut found = Vec::new();
    for program in ["api", "operator", "job-runner", "job-runner/core", "job-runner/engine"] {
        found.extend(circles(&files(program)).into_iter().map(|group| format!("{program}: {group}")));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_seen_through_exports_and_folders() {
    let circles_in = |sources: [&str; 4]| {
        let modules = ["crate", "crate::a", "crate::b", "crate::b::c"].into_iter().zip(sources);
        let parsed = modules.map(|(module, source)| {
            let module = module.split("::").map(String::from).collect();
            let mut mentions = Mentions { module, ..Mentions::default() };
            mentions.visit_file(&syn::parse_file(source).unwrap());
            mentions
        });
        circles(&Vec::from_iter(parsed))
    };
    let exports = "pub use a::A; pub use self::b::B;";
    assert_eq!(circles_in([exports, "use super::B;", "", ""]), NONE);
    assert_eq!(circles_in([exports, "use super::B;", "fn f(_: crate::A) {}", ""]), ["a, b"]);
    assert_eq!(circles_in([exports, "use super::B;", "", "use crate::a::A;"]), ["a, b"]);
    assert_eq!(circles_in(["", "", "struct B(c::C);", "use super::B;"]), NONE);
}

#[test]
fn temporary_files_are_made_in_one_place() {
    let makers = modules_where(&files("job-runner/engine"), |file| file.names("tempfile"));
    assert_eq!(
        BTreeSet::from_iter(makers),
        ["crate::os::output_file", "crate::os::scratch"].map(String::from).into()
    );
}

/// kube reads these answers as its own types, which one odd object spoils.
#[test]
fn the_operator_reads_answers_only_through_its_own_types() {
    let spoilable = ["list_metadata", "get_metadata", "get_metadata_opt", "delete_opt"];
    let calls_one = |file: &Mentions| spoilable.iter().any(|method| file.methods.contains(*method));
    assert_eq!(modules_where(&files("operator"), calls_one), NONE);
}

#[test]
fn the_operators_decisions_import_no_client() {
    let does_io = |file: &Mentions| ["Api", "Client", "tokio"].iter().any(|name| file.names(name));
    let is_pure = |file: &Mentions| file.is_under("decide") || file.is_under("model");
    assert_eq!(modules_where(&files("operator"), |file| is_pure(file) && does_io(file)), NONE);
}

#[test]
fn the_core_links_no_client_process_or_terminal() {
    let tree = Command::new(env!("CARGO"))
        .args(["tree", "--locked", "--package=job-runner-core", "--edges=normal", "--prefix=none"])
        .current_dir(project_path("."))
        .output()
        .unwrap();
    assert!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
    let tree = String::from_utf8(tree.stdout).unwrap();
    let linked: BTreeSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(linked.contains("helm-job-api"), "{tree}");
    // tokio needs mio for sockets and processes.
    for name in ["kube-client", "hyper", "reqwest", "mio", "nix", "console", "indicatif", "clap"] {
        assert!(!linked.contains(name), "the core links {name}");
    }
    let starts_programs = |file: &Mentions| file.names("process") || file.names("stdin");
    assert_eq!(modules_where(&files("job-runner/core"), starts_programs), NONE);
}
