//! `post-render`.

use std::{io::Read, path::Path};

use crate::{
    Failure, Result,
    formats::{manifest, yaml},
    images::{self, Lock},
    limits,
    os::{Progress, terminal},
    render,
};

pub fn run(lock: &Path, strict: bool, progress: &Progress) -> Result<()> {
    let lock = Lock::parse(&lock.display().to_string(), &yaml::read_file(lock)?, progress)?;
    let mut input = Vec::new();
    if crate::os::signals::while_blocked(|| {
        std::io::stdin().take(limits::MANIFEST_BYTES).read_to_end(&mut input)
    })? as u64
        == limits::MANIFEST_BYTES
    {
        let message = limits::exceeded("stdin", limits::MANIFEST_BYTES);
        return Err(Failure::invalid(message, "split the release"));
    }
    let (text, mut output) = (yaml::decode("stdin", &input)?, String::new());
    // Parsed, a release is many times the size of its text, so only one document is held at a time.
    let write = |pinned| output += &manifest::join([&pinned]);
    images::pin_all(
        render::parse_rendered_lazily(&text),
        &lock,
        strict,
        images::Unpinned::default(),
        progress,
        write,
    )?;
    // Helm 4 takes no output at all as an error, even from a chart that renders nothing.
    terminal::data(if output.is_empty() { "# nothing\n" } else { &output })
}
