//! What the peers' programs share. `cargo xtask bench` runs them.
//!
//! Each prints JSON objects, one a line, as soon as it has a figure. A time is printed only once the result
//! that it bought has been checked.

mod partition;

use std::str::FromStr;

use anyhow::{Context, Result};

pub use self::partition::Partition;

/// The program's argument `index`, counting from 1.
pub fn argument<T: FromStr>(index: usize, name: &str) -> Result<T> {
    let parsed = std::env::args().nth(index).and_then(|text| text.parse().ok());
    parsed.with_context(|| format!("argument {index} must be {name}"))
}

/// The median of the runs after the first, which warms up; or the only run.
pub fn warm_median(seconds: &[f64]) -> f64 {
    let mut warm = seconds[usize::from(seconds.len() > 1)..].to_vec();
    warm.sort_by(f64::total_cmp);
    warm[(warm.len() - 1) / 2]
}
