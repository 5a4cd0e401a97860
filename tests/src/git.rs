//! A git repository of a test's own, served by git's own programs over http, https and ssh.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use axum::{
    body::Bytes,
    http::request::Parts,
    response::{IntoResponse, Response},
};

use crate::{Chart, Cmd, Namespace, Running, cmd, env, wait_until};

pub struct Repository {
    pub folder: PathBuf,
}

impl Repository {
    /// It is served as `/repo`.
    pub fn new(ns: &Namespace) -> Self {
        Self::at(ns.path("git/repo"))
    }

    /// The folder's name must be `repo`.
    pub fn at(folder: String) -> Self {
        let repository = Self { folder: folder.into() };
        std::fs::create_dir_all(&repository.folder).unwrap();
        repository.git(&["init", "--quiet", "--initial-branch=main"]).ok();
        repository
    }

    pub fn git(&self, args: &[&str]) -> Cmd {
        let identity = ["-c", "user.name=tests", "-c", "user.email=tests@localhost"];
        cmd("git", &identity).args(args).dir(&self.folder).env("GIT_CONFIG_GLOBAL", "/dev/null")
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let file = self.folder.join(path);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, content).unwrap();
        self
    }

    pub fn put(&self, folder: &str, chart: &Chart) -> &Self {
        chart
            .all_files()
            .iter()
            .for_each(|(path, content)| _ = self.write(&format!("{folder}/{path}"), content));
        self
    }

    /// Makes `path` a submodule that is not checked out, with no entry in .gitmodules.
    pub fn submodule(&self, path: &str) -> &Self {
        std::fs::create_dir_all(self.folder.join(path)).unwrap();
        self.git(&["update-index", "--add", "--cacheinfo", "160000", &"a".repeat(40), path]).ok();
        self
    }

    /// Commits everything, and gives the commit's id.
    pub fn commit(&self) -> String {
        self.git(&["add", "--all"]).ok();
        self.git(&["commit", "--quiet", "--message=change"]).ok();
        self.git(&["rev-parse", "HEAD"]).ok().trim().into()
    }
}

/// Runs `git http-backend` as a web server would.
pub(crate) fn answer_with_backend(repository: &Path, request: &Parts, body: &Bytes) -> Response {
    let header = |name| request.headers.get(name).map_or("", |value| value.to_str().unwrap());
    let mut backend = Command::new("git");
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", repository.parent().unwrap()).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", request.uri.path()),
        ("QUERY_STRING", request.uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut backend =
        backend.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    backend.stdin.take().unwrap().write_all(body).unwrap();
    let output = backend.wait_with_output().unwrap().stdout;
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let mut response = output[end + 4..].to_vec().into_response();
    for (name, value) in
        str::from_utf8(&output[..end]).unwrap().lines().filter_map(|line| line.split_once(": "))
    {
        match name {
            "Status" => *response.status_mut() = value[..3].parse().unwrap(),
            _ => {
                _ = response
                    .headers_mut()
                    .insert(name.parse::<http::HeaderName>().unwrap(), value.parse().unwrap())
            }
        }
    }
    response
}

pub struct SshServer {
    pub url: String,
    /// A private key that it accepts.
    pub identity: String,
    pub known_hosts: String,
    _process: Running,
}

/// Makes a key pair, and gives the private and the public key.
pub fn ssh_key(ns: &Namespace, name: &str) -> (String, String) {
    cmd("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", &ns.path(name)]).ok();
    [name, &format!("{name}.pub")].map(|file| std::fs::read_to_string(ns.path(file)).unwrap()).into()
}

impl SshServer {
    /// Lets root do nothing but fetch this repository.
    pub fn start(ns: &Namespace, repository: &Repository) -> Self {
        let ((identity, _), (_, host_key)) = (ssh_key(ns, "client"), ssh_key(ns, "host"));
        let port = std::net::TcpListener::bind("0.0.0.0:0").unwrap().local_addr().unwrap().port();
        let (own, served) = (ns.dir.path().display(), repository.folder.display());
        let settings = format!(
            "Port {port}\nHostKey {own}/host\nAuthorizedKeysFile {own}/client.pub\nStrictModes no\nPidFile none\n\
             AuthenticationMethods publickey\nDisableForwarding yes\nAcceptEnv GIT_PROTOCOL\nForceCommand git upload-pack {served}\n"
        );
        ns.file("sshd_config", settings);
        ns.file("passwd", format!("root:*:0:0::{own}:/bin/sh\nsshd:*:100:100::/run/sshd:/bin/false\n"));
        // sshd wants a user and a folder of its own, which this machine need not have.
        let script = "mount --bind passwd /etc/passwd && mount -t tmpfs tmpfs /run && mkdir /run/sshd && exec sshd -D -e -f \"$PWD/sshd_config\"";
        let process = cmd("unshare", &["--mount", "sh", "-c", script]).dir(&ns.dir).spawn();
        wait_until("sshd to listen", || process.stderr_so_far().contains("listening"));
        let host = env("E2E_HOST");
        Self {
            url: format!("ssh://root@{host}:{port}/repo"),
            identity,
            known_hosts: format!("[{host}]:{port} {host_key}"),
            _process: process,
        }
    }
}
