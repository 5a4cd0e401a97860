//! Imports go down only. docs/architecture.md has the same map in words.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use helm_job_tests::project_path;
use syn::{UseTree, visit::Visit};

/// From the top. A module may import those in later rows, and in its own row if that makes no cycle.
const RUNNER: &[&[&str]] = &[
    &["commands", "fuzzing"],
    &["cli"],
    &["release", "bundle", "import", "shared_job"],
    &["render"],
    &["source", "images"],
    &["signature"],
    &["input", "helm", "registry"],
    &["cluster", "net"],
    &["formats"],
    &["os"],
    &["failure", "limits"],
];
const RELEASE: &[&[&str]] = &[
    &["apply", "approval", "check", "inspect", "plan", "removal", "rollback", "uninstall", "revision"],
    &["writer", "export"],
    &["finalizers", "generated", "observe", "secrets"],
    &["guards", "diagnose"],
    &["effects"],
    &["run"],
    &["trust"],
    &["health", "record", "repair"],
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
    let runner = files("job-runner");
    assert_eq!(misdirected(&runner, &["crate"], RUNNER), NONE);
    assert_eq!(misdirected(&runner, &["crate", "release"], RELEASE), NONE);
    assert_eq!(misdirected(&files("operator"), &["crate"], OPERATOR), NONE);

    let upside_down: Vec<_> = RUNNER.iter().rev().copied().collect();
    assert!(misdirected(&runner, &["crate"], &upside_down).contains(&"release imports render".into()));
}

#[test]
fn only_the_command_line_sees_clap() {
    let is_command_line =
        |file: &Mentions| file.module.len() == 1 || file.is_under("cli") || file.is_under("commands");
    assert_eq!(
        modules_where(&files("job-runner"), |file| file.names("clap") && !is_command_line(file)),
        NONE
    );
}

#[test]
fn only_the_writer_changes_a_cluster() {
    let runner = files("job-runner");
    let outside_writer = |method: &str| {
        assert!(runner.iter().any(|file| file.methods.contains(method)), "nothing calls `{method}`");
        modules_where(&runner, |file| file.methods.contains(method) && !file.is_under("release::writer"))
    };
    assert_eq!(outside_writer("commit"), NONE);
    // For `helm template` and dry runs.
    assert_eq!(outside_writer("release_command"), ["crate::render"]);
    let has_client = |file: &Mentions| file.names("Api") || file.names("Client") && file.names("kube");
    assert_eq!(modules_where(&runner, |file| has_client(file) && !file.is_under("cluster")), NONE);
}

#[test]
fn temporary_files_are_made_in_one_place() {
    let makers = modules_where(&files("job-runner"), |file| file.names("tempfile"));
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
fn decisions_import_no_client() {
    let does_io = |file: &Mentions| {
        ["Api", "Client", "ReleaseRun", "tokio"].iter().any(|name| file.names(name))
            || file.paths.iter().any(|path| path.join("::") == "crate::cluster::Cluster")
    };
    let is_pure = |file: &Mentions| {
        [
            "decide",
            "model",
            "release::effects",
            "release::guards::judge",
            "release::guards::ruling",
            "release::repair",
        ]
        .iter()
        .any(|module| file.is_under(module))
    };
    for program in ["job-runner", "operator"] {
        assert_eq!(modules_where(&files(program), |file| is_pure(file) && does_io(file)), NONE);
    }
}
