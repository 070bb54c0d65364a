//! Faults on demand on a real card, for `precast equivalence` and `precast soak`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use precast_groth16::Backend;
use precast_groth16::conformance::equivalence::Open;

use super::{Choice, Fallible, OpenOptions};

/// The one backend that has them.
pub const BACKEND: &str = "cuda-supraseal";

/// A card's memory as the driver counts it, and as another program would take it.
pub trait Card {
    /// The bytes that all programs hold.
    fn used(&self) -> Fallible<u64>;
    /// Takes all that is free, and returns the bytes held.
    fn take(&mut self) -> Fallible<u64>;
    /// Frees what was taken.
    fn give_back(&mut self);
}

/// Like [`Choice::primitives`] for [`BACKEND`], with the kernels of `fatbin`.
pub fn with_kernels(choice: &Choice, cap: Option<u64>, fatbin: Vec<u8>) -> Open {
    with_kernels_and_options(choice, OpenOptions::capped(cap), fatbin)
}

/// Like [`with_kernels`], with every option.
pub fn with_kernels_and_options(choice: &Choice, options: OpenOptions, fatbin: Vec<u8>) -> Open {
    let ordinal = choice.first_ordinal();
    Box::new(move |limit| hooks::with_kernels(ordinal, options.limited_to(limit), &fatbin))
}

/// Opens the first device of [`BACKEND`]. Setting `wanted` flips a bit of its resident parameters.
pub fn flipper(choice: &Choice, cap: Option<u64>, wanted: Arc<AtomicBool>) -> Fallible<Box<dyn Backend>> {
    with_bit_flips(choice, OpenOptions::capped(cap), wanted)
}

/// Like [`flipper`], with every option.
pub fn with_bit_flips(
    choice: &Choice,
    options: OpenOptions,
    wanted: Arc<AtomicBool>,
) -> Fallible<Box<dyn Backend>> {
    hooks::with_bit_flips(choice.first_ordinal(), options, wanted)
}

/// The first device's card.
pub fn card(choice: &Choice) -> Fallible<Box<dyn Card>> {
    hooks::card(choice.first_ordinal())
}

#[cfg(feature = "cuda-supraseal")]
mod hooks {
    use precast_cuda::{BitFlipBackend, open_with_kernels_and_addition};

    use super::{Arc, AtomicBool, Backend, Card, Fallible, OpenOptions};
    use crate::{Opened, open_supraseal};

    pub(super) fn with_kernels(
        ordinal: u32,
        options: OpenOptions,
        fatbin: &[u8],
    ) -> Fallible<Box<dyn Opened>> {
        let backend =
            open_with_kernels_and_addition(ordinal, options.memory_limit, options.addition, fatbin)?;
        Ok(Box::new(backend.keeping_free(options.keep_free)))
    }

    pub(super) fn with_bit_flips(
        ordinal: u32,
        options: OpenOptions,
        wanted: Arc<AtomicBool>,
    ) -> Fallible<Box<dyn Backend>> {
        Ok(Box::new(BitFlipBackend::new(open_supraseal(ordinal, options)?, wanted)))
    }

    pub(super) fn card(ordinal: u32) -> Fallible<Box<dyn Card>> {
        Ok(Box::new(precast_cuda::Card::open(ordinal)?))
    }

    impl Card for precast_cuda::Card {
        fn used(&self) -> Fallible<u64> {
            self.used()
        }

        fn take(&mut self) -> Fallible<u64> {
            self.take()
        }

        fn give_back(&mut self) {
            self.give_back();
        }
    }
}

#[cfg(not(feature = "cuda-supraseal"))]
mod hooks {
    use precast_groth16::ProverError;

    use super::{Arc, AtomicBool, BACKEND, Backend, Card, Fallible, OpenOptions};
    use crate::{BackendError, Opened};

    fn absent<T>() -> Fallible<T> {
        Err(ProverError::Unavailable(BackendError::NotBuiltIn(BACKEND.into()).to_string()))
    }

    pub(super) fn with_kernels(_: u32, _: OpenOptions, _: &[u8]) -> Fallible<Box<dyn Opened>> {
        absent()
    }

    pub(super) fn with_bit_flips(_: u32, _: OpenOptions, _: Arc<AtomicBool>) -> Fallible<Box<dyn Backend>> {
        absent()
    }

    pub(super) fn card(_: u32) -> Fallible<Box<dyn Card>> {
        absent()
    }
}
