//! `post-render`.

use std::{io::Read, panic::resume_unwind, path::Path, thread};

use job_runner_core::{
    Failure, Result,
    formats::{manifest, yaml},
    limits,
};
use job_runner_engine::{
    images::{self, Lock, Unpinned},
    os::{Progress, read_file, terminal},
    render,
};

/// Less is not worth a thread.
const SMALLEST_PART: usize = 256 << 10;
/// As the main thread's: the readers of YAML recurse.
const STACK_BYTES: usize = 8 << 20;

/// Whole documents, in parts of at least `size` but for the last.
fn parts(mut stream: &str, size: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while let from = stream.ceil_char_boundary(size)
        && let Some(at) = stream[from..].find("\n---")
    {
        let (part, rest) = stream.split_at(from + at + 1);
        parts.push(part);
        stream = rest;
    }
    parts.push(stream);
    parts
}

fn pin(stream: &str, lock: &Lock, progress: &Progress) -> Result<(String, Unpinned)> {
    let (mut output, mut unpinned) = (String::new(), Unpinned::default());
    // Parsed, a release is many times the size of its text, so only one document is held at a time.
    let write = |pinned| output += &manifest::join([&pinned]);
    images::pin_all(render::parse_rendered_lazily(stream), lock, &mut unpinned, progress, write)?;
    Ok((output, unpinned))
}

fn pin_side_by_side(stream: &str, lock: &Lock, progress: &Progress) -> Result<Vec<(String, Unpinned)>> {
    let size = (stream.len() / thread::available_parallelism().map_or(1, Into::into)).max(SMALLEST_PART);
    thread::scope(|scope| {
        let start = |part| {
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, move || pin(part, lock, progress))
        };
        let threads = parts(stream, size).into_iter().map(start).collect::<Result<Vec<_>, _>>()?;
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

pub fn run(lock: &Path, strict: bool, progress: &Progress) -> Result<()> {
    let lock = Lock::parse(&lock.display().to_string(), &read_file(lock)?, progress)?;
    let mut input = Vec::new();
    if job_runner_engine::os::signals::while_blocked(|| {
        std::io::stdin().take(limits::MANIFEST_BYTES).read_to_end(&mut input)
    })? as u64
        == limits::MANIFEST_BYTES
    {
        let message = limits::exceeded("stdin", limits::MANIFEST_BYTES);
        return Err(Failure::invalid(message, "split the release"));
    }
    let text = yaml::decode("stdin", &input)?;
    // A document may use an anchor of an earlier one, and an error should name its line in the whole.
    let parts = pin_side_by_side(&text, &lock, progress)
        .or_else(|_| pin(&text, &lock, progress).map(|whole| vec![whole]))?;
    let (outputs, found): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    let mut unpinned = Unpinned::default();
    for part in found {
        unpinned.unlocked.extend(part.unlocked);
        unpinned.left.extend(part.left);
    }
    images::judge_unpinned(unpinned, &lock, strict, progress)?;
    // Helm 4 takes no output at all as an error, even from a chart that renders nothing.
    if outputs.iter().all(String::is_empty) {
        return terminal::data("# nothing\n");
    }
    outputs.iter().try_for_each(|output| terminal::data(output))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(256))]

        #[test]
        fn parts_start_at_documents_and_make_up_the_whole(text in "(---|\n|é|a){0,60}", size in 1..20usize) {
            let parts = parts(&text, size);
            prop_assert!(parts[1..].iter().all(|part| part.starts_with("---")));
            prop_assert!(parts.iter().rev().skip(1).all(|part| part.ends_with('\n') && part.len() > size));
            prop_assert_eq!(parts.concat(), text.clone());
        }
    }
}
