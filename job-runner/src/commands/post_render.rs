//! `post-render`.

use std::{collections::BTreeSet, io::Read, path::Path};

use crate::{
    Failure, Result,
    images::{self, Lock},
    limits, manifest, render, ui, yaml,
};

pub fn run(lock: &Path, strict: bool) -> Result<()> {
    let lock = Lock::parse(&lock.display().to_string(), &yaml::read_file(lock)?)?;
    let mut input = Vec::new();
    if crate::stop::while_blocked(|| std::io::stdin().take(limits::MANIFEST_BYTES).read_to_end(&mut input))?
        as u64
        == limits::MANIFEST_BYTES
    {
        let message = format!("stdin is larger than the limit of {}", limits::show(limits::MANIFEST_BYTES));
        return Err(Failure::invalid(message, "split the release"));
    }
    let mut documents = render::parse_rendered(&yaml::decode("stdin", &input)?)?;
    drop(input);
    images::pin_all(&mut documents, &lock, strict, BTreeSet::new())?;
    // Helm 4 takes no output at all as an error, even from a chart that renders nothing.
    ui::data(&if documents.is_empty() { "# nothing\n".into() } else { manifest::join(&documents) })
}
