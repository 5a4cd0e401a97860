//! The commands of the tutorial and the guides, run as a reader would run them.
//!
//! A page's `sh` blocks run in order in one shell, in a copy of the checkout's examples. Each line of a `text` block must
//! be in the output of the `sh` block before it, where `…` stands for any text. A comment `<!-- not run: WHY -->` on the
//! line before a block leaves it out.

use std::{fs, sync::Once};

use helm_job_tests::*;

use crate::runner::fixtures::crane;

const FOLDERS: [&str; 2] = ["getting-started", "guides"];
const END_OF_BLOCK: &str = "--- end of block ---";

struct Block {
    commands: String,
    expected: Vec<String>,
}

fn blocks(page: &str) -> Vec<Block> {
    let mut lines = page.lines().map(str::trim_end);
    let (mut blocks, mut is_left_out) = (Vec::<Block>::new(), false);
    while let Some(line) = lines.next() {
        let Some(language) = line.trim_start().strip_prefix("```") else {
            is_left_out = line.trim_start().starts_with("<!-- not run: ");
            continue;
        };
        let indent = line.len() - line.trim_start().len();
        let body = lines.by_ref().take_while(|line| line.trim_start() != "```");
        let body: Vec<_> = body.map(|line| line.get(indent..).unwrap_or_default().to_owned()).collect();
        match language {
            _ if is_left_out => {}
            "sh" => blocks.push(Block { commands: body.join("\n"), expected: Vec::new() }),
            "text" => blocks.last_mut().expect("output follows a command").expected.extend(body),
            "yaml" => _ = yaml(&body.join("\n")),
            other => panic!("a block of `{other}` is neither run nor checked"),
        }
    }
    blocks
}

/// Columns are as wide as their content, so any run of spaces is one.
fn is_shown(expected: &str, output: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let fits = |line: String| {
        let parts = squeezed(expected);
        parts.split('…').try_fold(line.as_str(), |rest, part| Some(rest.split_once(part)?.1)).is_some()
    };
    output.lines().map(squeezed).any(fits)
}

/// What `make demo` leaves in the registry.
fn push_example_chart() {
    static PUSHED: Once = Once::new();
    PUSHED.call_once(|| {
        let scratch = Namespace::absent();
        let chart = project_path("examples/hello");
        scratch.helm(Helm::V4, &["package", &chart, "-d", &scratch.path("")]).ok();
        let charts = format!("oci://{}/charts", env("E2E_REGISTRY"));
        scratch.helm(Helm::V4, &["push", "--plain-http", &scratch.path("hello-0.1.0.tgz"), &charts]).ok();
        crane(&["copy", &busybox(), &format!("{}/library/busybox:latest", env("E2E_REGISTRY"))]);
    });
}

fn follow(page: &str) {
    let _operator = shared_operator();
    push_example_chart();
    let (scratch, registry) = (Namespace::absent(), env("E2E_REGISTRY"));
    let text = fs::read_to_string(project_path(&format!("docs/{page}.md"))).unwrap();
    let blocks = blocks(&text.replace("node.test:5000", &registry));
    assert!(!blocks.is_empty(), "{page} has nothing to run");

    cmd("cp", &["-r", &project_path("examples"), &project_path("deploy"), &scratch.path("")]).ok();
    let own_registry = format!("s/node.test:5000/{registry}/");
    cmd("find", &["examples", "-name", "*.yaml", "-exec", "sed", "-i", &own_registry, "{}", "+"])
        .dir(&scratch.dir)
        .ok();
    let script: String =
        blocks.iter().map(|it| format!("{}\necho '{END_OF_BLOCK}'\n", it.commands)).collect();
    let output = cmd("bash", &["-euo", "pipefail", &scratch.file("page.sh", format!("exec 2>&1\n{script}"))])
        .dir(&scratch.dir)
        .env("HOME", scratch.dir.path())
        .env("KUBECONFIG", scratch.file("kubeconfig", admin_kubeconfig().to_string()))
        .ok();
    for (block, output) in blocks.iter().zip(output.split(END_OF_BLOCK)) {
        for line in &block.expected {
            assert!(
                is_shown(line, output),
                "`{line}` is not in the output of\n{}\n\n{output}",
                block.commands
            );
        }
    }
}

macro_rules! pages {
    ($($test:ident: $page:literal,)+) => {
        const PAGES: &[&str] = &[$($page),+];
        $(#[test]
        fn $test() {
            follow($page);
        })+
    };
}

pages! {
    tutorial: "getting-started/tutorial",
    approve_changes: "guides/approve-changes",
    deploy_from_ci: "guides/deploy-from-ci",
    handle_an_incident: "guides/handle-an-incident",
    leave: "guides/leave",
    lock_images: "guides/lock-images",
    move_a_release: "guides/move-a-release",
    move_in: "guides/move-in",
    onboard_a_team: "guides/onboard-a-team",
    ordering: "guides/ordering",
    other_clusters: "guides/other-clusters",
    restricted_clusters: "guides/restricted-clusters",
    roll_out: "guides/roll-out",
}

#[test]
fn every_page_with_commands_is_followed() {
    for folder in FOLDERS {
        for entry in fs::read_dir(project_path(&format!("docs/{folder}"))).unwrap() {
            let path = entry.unwrap().path();
            let page = format!("{folder}/{}", path.file_stem().unwrap().to_string_lossy());
            let has_commands = !blocks(&fs::read_to_string(&path).unwrap()).is_empty();
            assert_eq!(has_commands, PAGES.contains(&page.as_str()), "{page}");
        }
    }
}

#[test]
fn expected_output_may_have_gaps_but_keeps_its_order() {
    assert!(is_shown("web Ready …revision 2", "NAME\nweb    Ready   at revision 2"));
    assert!(!is_shown("Ready … web", "web is Ready"));
    assert!(!is_shown("web … 2", "web 1\napi 2"));
}
