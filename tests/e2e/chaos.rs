//! A seeded fault campaign: HelmCharts and pipelines are created, edited and deleted while things break.
//!
//! `CHAOS_FAULTS` is how many faults land and `CHAOS_SEED` fixes the choices, though not the timing.

mod api;
mod audit;
mod charts;
mod dice;
mod faults;
mod ledger;
mod mishaps;
mod workload;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use helm_job_tests::*;

use self::{
    dice::Dice,
    faults::{Fault, Saboteur},
    ledger::Ledger,
    workload::Workload,
};

/// The longest that one fault is given to take effect before the next.
const PACE: Duration = Duration::from_secs(1);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

#[test]
#[ignore = "restarts the API server, so tests/run runs it after the others"]
fn campaign() {
    let _alone = ExclusiveOperator::take();
    let saboteur = Saboteur::new();
    let (wanted, seed) =
        (setting("CHAOS_FAULTS", saboteur.deck().len() as u64) as usize, setting("CHAOS_SEED", 1));
    println!("chaos: {wanted} faults, CHAOS_SEED={seed}");
    // A long campaign needs more subjects, or all would be waiting for a retry and no fault find a victim.
    let mut workload = Workload::start((wanted / 50).clamp(2, 4));
    let (mut dice, mut ledger) = (Dice::new(seed), Ledger::default());
    let mut problems = audit::await_last_specs(&workload);
    assert!(problems.is_empty(), "before any fault:\n{}", problems.join("\n"));
    let precious = audit::precious(&workload);

    let started = Instant::now();
    let (mut landed, mut deck) = (BTreeMap::<Fault, usize>::new(), Vec::new());
    let mut on_the_way = BTreeSet::new();
    for _ in 0..wanted * 5 {
        if landed.values().sum::<usize>() == wanted {
            break;
        }
        if deck.is_empty() {
            deck = dice.shuffled(saboteur.deck());
        }
        let fault = deck.pop().unwrap();
        on_the_way.extend(audit::stalls(&workload));
        on_the_way.extend(ledger.audit(&workload));
        workload.change(&mut dice);
        if let Some(victim) = saboteur.inflict(fault, &mut workload, dice.roll()) {
            println!("{:4.0} s  {fault:?} {victim}", started.elapsed().as_secs_f64());
            *landed.entry(fault).or_default() += 1;
        } else {
            deck.insert(0, fault);
        }
        poll(PACE, || workload.witness_saw_a_run_end().then_some(()));
    }
    saboteur.stand_down(&workload);
    let broken_for = started.elapsed();

    problems.extend(audit::await_last_specs(&workload));
    let settled_in = started.elapsed() - broken_for;
    problems.extend(audit::releases(&workload));
    problems.extend(audit::losses(&precious));
    problems.extend(audit::leaks_at_rest(&workload));
    on_the_way.extend(ledger.audit(&workload));
    workload.delete_all();
    problems.extend(audit::await_last_specs(&workload));
    problems.extend(audit::releases(&workload));
    problems.extend(audit::losses(&precious));
    problems.extend(audit::leaks_after_deletion(&workload));
    on_the_way.extend(ledger.audit(&workload));
    problems.extend(on_the_way);
    let marks = workload.marks();
    problems.extend(audit::second_writers(&marks));

    let (total, ended) = (landed.values().sum::<usize>(), marks.iter().filter(|mark| mark.is_end).count());
    println!("chaos: {total} faults in {broken_for:.0?}: {landed:?}");
    println!("chaos: changes: {:?}", workload.changes);
    println!("chaos: audited: {:?}", ledger.counts());
    println!("chaos: warnings: {:?}", workload.warnings());
    println!("chaos: {} runs began to write and {ended} finished", marks.len() - ended);
    println!("chaos: settled {settled_in:.0?} after the last fault; {} problems", problems.len());
    assert!(problems.is_empty(), "with CHAOS_SEED={seed}:\n{}", problems.join("\n"));
    assert_eq!(total, wanted, "too few faults found a victim");
    assert!(ended > 0, "the witness saw no run");
}
