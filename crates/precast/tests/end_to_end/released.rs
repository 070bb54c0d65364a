//! The released items that another crate now defines, where cargo-semver-checks does not follow them. This file
//! compiles only while they keep their released paths, traits and signatures. Those of `precast-engine` are checked
//! in that crate.

use std::error::Error;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use precast::backends::{self, BackendError, Choice};
use precast::{Backend, CircuitId, FixedBase, ProverError, Scalar};
use precast_filecoin::{PROOF_BYTES, Verifier};
use precast_groth16::PointArithmetic;
use precast_srs::VerifyingKey;

type Chosen<T> = Result<T, BackendError>;
type Backends = Vec<Box<dyn Backend>>;

fn has_auto_traits<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
fn is_error<T: Error + Send + Sync + Unpin + 'static>() {}
fn is_value<T: Clone + Debug>() {}

// `precast::backends`, which is now `precast-backends`.
const _: fn() = || {
    let _: [&str; 3] = backends::NAMES;
    let _: fn() -> String = backends::built_in;

    has_auto_traits::<Choice>();
    let _: fn(Option<&str>, &[u32]) -> Chosen<Choice> = Choice::new;
    let _: fn(&Choice) -> &'static str = Choice::name;
    let _: fn(&Choice) -> Option<String> = Choice::fallback;
    let _: fn(&Choice, CircuitId) -> Chosen<()> = Choice::admit;
    let _: fn(&Choice, Option<u64>) -> Chosen<Backends> = Choice::open;
    let _: fn(&Choice) -> Result<Arc<dyn FixedBase>, ProverError> = Choice::fixed_base;
    let _: fn(&Choice) -> Result<Box<dyn PointArithmetic>, ProverError> = Choice::point_arithmetic;
    let _: fn(&Choice) -> bool = Choice::uses_lagrange;

    is_error::<BackendError>();
    let _: [BackendError; _] = [
        BackendError::Unknown(String::new()),
        BackendError::NotBuiltIn(String::new()),
        BackendError::NoDevice(String::new()),
        BackendError::Open { backend: "", ordinal: 0_u32, cause: ProverError::OutOfMemory(0) },
        BackendError::Fallback { why: String::new(), remedy: String::new() },
    ];
};

#[cfg(feature = "equivalence")]
const _: fn() = || {
    use std::sync::atomic::AtomicBool;

    use precast::backends::drills::{self, Card};
    use precast_groth16::conformance::equivalence::Open;

    type Fallible<T> = Result<T, ProverError>;
    type Flipper = fn(&Choice, Option<u64>, Arc<AtomicBool>) -> Fallible<Box<dyn Backend>>;

    let _: fn(&Choice, Option<u64>) -> Open = Choice::primitives;
    let _: &str = drills::BACKEND;
    let _: fn(&Choice, Option<u64>, Vec<u8>) -> Open = drills::with_kernels;
    let _: Flipper = drills::flipper;
    let _: fn(&Choice) -> Fallible<Box<dyn Card>> = drills::card;
    let _ = |card: &mut dyn Card| -> (Fallible<u64>, Fallible<u64>, ()) {
        (card.used(), card.take(), card.give_back())
    };
};

// The verifier of `precast-filecoin`, which is now in `precast-groth16`.
const _: fn() = || {
    has_auto_traits::<Verifier>();
    is_value::<Verifier>();
    let _: fn(VerifyingKey) -> Verifier = Verifier::new;
    let _: fn(&Verifier) -> &VerifyingKey = Verifier::key;
    let _: fn(&Verifier, &[Scalar], &[u8; 192]) -> bool = Verifier::verify;
    let _: [u8; 192] = [0; PROOF_BYTES];
};
