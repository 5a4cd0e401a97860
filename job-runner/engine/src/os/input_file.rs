//! Reading a file that the user named.

use std::{io::Read, path::Path};

use job_runner_core::{Failure, Result, limits};

use super::signals;

/// `-` is stdin.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let read = |source: &mut dyn Read| {
        let mut bytes = Vec::new();
        signals::while_blocked(|| source.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)).map(|_| bytes)
    };
    let bytes = if path == Path::new("-") {
        read(&mut std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(|mut file| read(&mut file))
    };
    let name = path.display();
    let bytes =
        bytes.map_err(|error| Failure::invalid(format!("cannot read {name}: {error}"), "check the path"))?;
    if bytes.len() as u64 > limits::FILE_BYTES {
        let message = limits::exceeded(name, limits::FILE_BYTES);
        return Err(Failure::invalid(message, "check that this is the file you meant"));
    }
    Ok(bytes)
}
