//! libFuzzer's way in to `job_runner::fuzzing`. Run it with `tests/fuzz`.
#![no_main]

use std::{path::Path, sync::LazyLock};

use job_runner::fuzzing::{SEEDS, check};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set"));

fn plant_seeds() {
    let corpus = std::env::var("FUZZ_CORPUS").expect("FUZZ_CORPUS is set");
    let seeds = SEEDS.iter().filter(|(target, _)| *target == *TARGET).flat_map(|(_, seeds)| *seeds);
    for (index, seed) in seeds.enumerate() {
        std::fs::write(Path::new(&corpus).join(format!("seed-{index}")), seed)
            .expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |bytes: &[u8]| check(&TARGET, bytes));
