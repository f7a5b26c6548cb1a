//! What the seeded tests share. `PRISM_SOAK=1` makes them run longer and print their counts.

mod mutation;

use std::io::{self, Write};

use fastrand::Rng;

pub use mutation::{fuzz, mutate};

const SOAK_FACTOR: u64 = 20;

fn is_soak() -> bool {
    std::env::var_os("PRISM_SOAK").is_some_and(|value| value == "1")
}

/// Runs `round` once for each seed, and reports the sum of the counts that it returns.
pub fn for_each_seed(rounds: u64, counted: &str, mut round: impl FnMut(&mut Rng) -> usize) {
    let mut total = 0;
    for seed in 0..rounds * if is_soak() { SOAK_FACTOR } else { 1 } {
        let _named_on_failure = Seed(seed);
        total += round(&mut Rng::with_seed(seed));
    }
    assert!(total > 0, "there were no {counted}");
    report(total, counted);
}

pub fn report(count: usize, counted: &str) {
    if is_soak() {
        // The test runner would capture `eprintln!`.
        _ = writeln!(io::stderr(), "{count} {counted}");
    } else {
        eprintln!("{count} {counted}");
    }
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

struct Seed(u64);

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed with seed {}", self.0);
        }
    }
}
