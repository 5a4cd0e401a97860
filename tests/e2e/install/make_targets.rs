//! The `make` targets for a cluster of one's own, on a machine that has little.

use super::*;

#[test]
fn they_need_only_cargo_kubectl_and_a_container_tool() {
    let ns = Namespace::absent();
    let find = |program: &str| cmd("sh", &["-c", &format!("command -v {program}")]).ok().trim().to_owned();
    let bin = ns.path("bin");
    std::fs::create_dir(&bin).unwrap();
    // No GNU tool, no rustc; the three that do the work only say how they were called.
    for (name, program) in
        [("bash", "bash"), ("sed", "sed"), ("cargo", "echo"), ("kubectl", "echo"), ("docker", "echo")]
    {
        let program = if program == "echo" { "/bin/echo".into() } else { find(program) };
        std::os::unix::fs::symlink(program, format!("{bin}/{name}")).unwrap();
    }
    let make = |args: &[&str]| {
        cmd(&find("make"), &["--silent", "-C", &project_path("")])
            .args(args)
            .env("PATH", &bin)
            .env("BASH_COMPAT", "3.2")
    };
    let said =
        make(&["docker-build", "install", "deploy", "undeploy", "PLATFORM=linux/arm64", "IMG=r.test/o:1"])
            .ok();
    assert_eq!(said.matches("build --platform linux/arm64 -f Dockerfile.").count(), 2, "{said}");
    assert_contains!(
        said,
        "apply --server-side",
        "image.registry=r.test,image.repository=o,image.tag=1",
        "-- uninstall"
    );

    // Make 3.81 passes no flags to the shell.
    let refused = make(&["deploy", "IMG=UPPER", ".SHELLFLAGS=-c"]).run().exits(2);
    assert!(refused.stdout.is_empty() && refused.stderr.contains("is not [REGISTRY/]"), "{refused}");
}
