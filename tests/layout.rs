//! Imports go down only. docs/architecture.md has the same map in words.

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
    &["planning"],
    &["transaction", "export"],
    &["observe", "secrets"],
    &["owner", "diagnose", "supersession"],
    &["run"],
    &["trust", "history"],
    &["render"],
    &["source", "images"],
    &["signature"],
    &["input", "helm", "registry"],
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
    &["chart", "pipeline", "shared_job"],
    &["cluster"],
    &["context"],
    &["cache", "slots", "pool", "job"],
    &["decide"],
    &["model", "settings", "clock", "deliberate"],
];

/// What one file names outside its tests.
#[derive(Default)]
struct Mentions {
    /// The path of the file's own module.
    module: Vec<String>,
    /// Each path, with `super` resolved and `crate` left in.
    paths: BTreeSet<Vec<String>>,
    methods: BTreeSet<String>,
}

impl Mentions {
    fn add(&mut self, path: &[String]) {
        let ups = path.iter().take_while(|part| *part == "super").count();
        let base = if ups == 0 { &[] } else { &self.module[..self.module.len() - ups] };
        self.paths.insert([base, &path[ups..]].concat());
    }

    fn add_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_tree(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.add(&with(&name.ident)),
            UseTree::Rename(rename) => self.add(&with(&rename.ident)),
            UseTree::Glob(_) => self.add(prefix),
            UseTree::Group(group) => group.items.iter().for_each(|item| self.add_tree(prefix, item)),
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
        self.add_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(&path.segments.iter().map(|segment| segment.ident.to_string()).collect::<Vec<_>>());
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
    let own = if ["mod", "lib", "main"].contains(&name) {
        module.to_vec()
    } else {
        [module, &[name.into()]].concat()
    };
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
    fs::read_dir(source)
        .unwrap()
        .for_each(|entry| read(&entry.unwrap().path(), &["crate".into()], &mut found));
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
