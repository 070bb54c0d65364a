//! Properties of each parser, on seeded mutations of valid input. `cargo xtask fuzz` runs them for longer.
//!
//! None may panic; a refusal is one short line; and what is accepted must hold up when it is used.

mod files;
mod requests;
mod settings;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use rand::SeedableRng;

use super::mutate::Rng;
use super::rig::setting;

/// Runs `case` on `quick` seeds, or for as long as the environment says. It returns whether its input was
/// accepted: a target that sees only one verdict is testing too little.
fn fuzz(name: &str, quick: u64, mut case: impl FnMut(&mut Rng) -> bool) {
    let first = setting("PRECAST_FUZZ_SEED").unwrap_or(0u64);
    let start = Instant::now();
    let time = setting("PRECAST_FUZZ_SECONDS").map(Duration::from_secs);
    let mut cases = 0;
    let mut accepted = 0;
    while cases < quick || time.is_some_and(|time| start.elapsed() < time) {
        let seed = first.wrapping_add(cases);
        let Ok(verdict) = catch_unwind(AssertUnwindSafe(|| case(&mut Rng::seed_from_u64(seed)))) else {
            panic!("this case comes first in `cargo xtask fuzz {name} --seed {seed}`");
        };
        cases += 1;
        accepted += u64::from(verdict);
    }
    println!("{name}: {cases} cases from seed {first}, {accepted} accepted");
    assert!(0 < accepted && accepted < cases);
}

/// The value, or `None` after a refusal that is fit for a log.
#[track_caller]
fn accepted<T>(result: Result<T, impl Display>) -> Option<T> {
    let message = match result {
        Ok(value) => return Some(value),
        Err(error) => error.to_string(),
    };
    assert_is_a_line(&message);
    None
}

#[track_caller]
fn assert_is_a_line(message: &str) {
    assert!((10..4000).contains(&message.len()) && !message.contains(char::is_control), "{message:?}");
}
