//! `bench [CASE...]`: each case with its baseline, measured in the same run. See docs/benchmarks.md.

mod operator;
mod runner;

use std::process::ExitCode;

pub struct Case {
    name: &'static str,
    /// Gives the lines to print.
    run: fn() -> Vec<String>,
}

fn main() -> ExitCode {
    let cases: Vec<_> = runner::cases().into_iter().chain(operator::cases()).collect();
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if let Some(unknown) = wanted.iter().find(|name| cases.iter().all(|case| case.name != *name)) {
        let names: Vec<_> = cases.iter().map(|case| case.name).collect();
        eprintln!("there is no case `{unknown}`; the cases are {}", names.join(", "));
        return ExitCode::from(2);
    }
    for case in cases.iter().filter(|case| wanted.is_empty() || wanted.iter().any(|name| name == case.name)) {
        println!("{}", case.name);
        (case.run)().iter().for_each(|line| println!("  {line}"));
    }
    ExitCode::SUCCESS
}
