//! Runs of variables that are filled in parallel, straight into the memory of their witness.

#![allow(unsafe_code)]

use std::iter::repeat_n;
use std::mem::MaybeUninit;
use std::ops::Range;

use blstrs::Scalar;
use rayon::prelude::*;

use crate::bit_writer::BitWriter;
use crate::{Bitmap, WitnessBuilder};

/// Runs that were to be of one shape hold different numbers of variables, or of wide values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("run {index} holds {found} {what}, but the last run holds {expected}")]
pub struct UnevenRuns {
    index: usize,
    what: &'static str,
    found: usize,
    expected: usize,
}

/// Takes consecutive variables of a circuit from a producer that knows which of them are bits.
pub struct Run<'a> {
    part: Part,
    /// It lags behind the wide values: see [`Self::mark`].
    bits: BitWriter<'a>,
    /// The final home of the wide values. Invariant: the first `pushed` slots, as far as there are any, are
    /// initialized.
    room: &'a mut [MaybeUninit<Scalar>],
    pushed: usize,
    marked: usize,
    /// The children of each node that was hashed, and which of the wide values that gave.
    hashed: Vec<([Scalar; 8], Range<usize>)>,
}

/// What a run leaves outside its rooms.
#[derive(Default)]
struct Part {
    inputs: Vec<Scalar>,
    variables: usize,
    /// The bits for which there was no room.
    bits: Bitmap,
    /// The stretches of variables that are wide.
    wide: Vec<Range<usize>>,
    /// The wide values for which there was no room.
    wide_values: Vec<Scalar>,
}

impl<'a> Run<'a> {
    fn new(room: &'a mut [MaybeUninit<Scalar>], bits: BitWriter<'a>) -> Self {
        Self { part: Part::default(), bits, room, pushed: 0, marked: 0, hashed: Vec::new() }
    }

    fn without_room() -> Self {
        Self::new(&mut [], BitWriter::new(&mut [], 0))
    }

    /// Appends a public input.
    pub fn push_input(&mut self, value: Scalar) {
        self.part.inputs.push(value);
    }

    /// Appends the low `count` bits of `bits` as auxiliary variables, lowest first. `count` is at most 64.
    #[inline]
    pub fn push_bits(&mut self, bits: u64, count: u32) {
        if self.marked != self.pushed {
            self.mark();
        }
        self.bits.push(bits, count);
    }

    /// Appends an auxiliary variable as a field element, whatever its value, and returns it.
    #[inline]
    pub fn push_wide(&mut self, value: Scalar) -> Scalar {
        match self.room.get_mut(self.pushed) {
            Some(slot) => _ = slot.write(value),
            None => self.part.wide_values.push(value),
        }
        self.pushed += 1;
        value
    }

    /// Appends the variables of a tree's node, and returns the last, which is its hash.
    ///
    /// Merkle paths share their upper nodes, so a node that the run has had is copied. Hence `hash` must be the
    /// same function throughout a run, and push only wide values, at least one.
    pub fn push_node(&mut self, children: [Scalar; 8], hash: impl FnOnce(&mut Self, &[Scalar; 8])) -> Scalar {
        let known = self.hashed.iter().find(|(earlier, _)| *earlier == children);
        if let Some((_, values)) = known {
            values.clone().for_each(|rank| _ = self.push_wide(self.wide_value(rank)));
        } else {
            let first = self.pushed;
            hash(self, &children);
            self.hashed.push((children, first..self.pushed));
        }
        self.wide_value(self.pushed - 1)
    }

    fn wide_value(&self, rank: usize) -> Scalar {
        assert!(rank < self.pushed);
        match self.room.get(rank) {
            // SAFETY: the slot is one of the first `pushed`.
            Some(slot) => unsafe { slot.assume_init() },
            None => self.part.wide_values[rank - self.room.len()],
        }
    }

    /// Gives the latest wide values their places. They come in long stretches, so this happens once a stretch
    /// rather than once a variable.
    fn mark(&mut self) {
        let first = self.bits.len();
        self.bits.push_zeros(self.pushed - self.marked);
        self.part.wide.push(first..self.bits.len());
        self.marked = self.pushed;
    }

    fn finish(mut self) -> Part {
        self.mark();
        Part { variables: self.bits.len(), bits: self.bits.finish(), ..self.part }
    }
}

impl WitnessBuilder {
    /// Appends the variables that `fill` pushes, and returns what it returns.
    pub fn push_run<T>(&mut self, fill: impl FnOnce(&mut Run) -> T) -> T {
        let mut run = Run::without_room();
        let result = fill(&mut run);
        let part = run.finish();
        self.bits.append(&part.bits);
        self.append_layout(&part);
        self.wide_values.extend(part.wide_values);
        result
    }

    /// Appends the runs that `fill` pushes for the indices below `count`, then `repeats` more copies of the
    /// last one, if there is one.
    ///
    /// All runs must hold as many variables and wide values as the last, which is filled first to learn those
    /// numbers. The others are filled in parallel and in place. On an error nothing is appended; which run's
    /// error is returned does not depend on timing.
    pub fn push_runs<E: From<UnevenRuns> + Send>(
        &mut self,
        count: usize,
        repeats: usize,
        fill: &(dyn Fn(usize, &mut Run) -> Result<(), E> + Sync),
    ) -> Result<(), E> {
        let Some(others) = count.checked_sub(1) else { return Ok(()) };
        let mut last = Run::without_room();
        fill(others, &mut last)?;
        let last = last.finish();
        let runs = count + repeats;
        let expected = last.wide_values.len();

        let total = runs.checked_mul(expected).expect("the witness fits in memory");
        self.wide_values.reserve_exact(total);
        let mut free = &mut self.wide_values.spare_capacity_mut()[..total];
        prefer_huge_pages(free);
        let mut rooms: Vec<_> =
            (0..runs).map(|_| free.split_off_mut(..expected).expect("a room for each run")).collect();

        let copies = rooms.split_off(others);
        let mut bits = self.bits.clone();
        let first_bit = |index: usize| self.bits.len() + index * last.variables;
        bits.reserve(runs * last.variables);
        bits.pad_to(first_bit(others));
        let mut free_words = &mut bits.words_mut()[first_bit(0) / 64..];
        let in_place = rooms.into_iter().enumerate().map(|(index, room)| {
            let words = free_words.split_off_mut(..first_bit(index + 1) / 64 - first_bit(index) / 64);
            (room, BitWriter::new(words.expect("words for each run"), first_bit(index) % 64))
        });
        let in_place: Vec<_> = in_place.collect();
        let parts = in_place.into_par_iter().with_max_len(1).enumerate().map(|(index, (room, bits))| {
            let mut run = Run::new(room, bits);
            fill(index, &mut run)?;
            let require = |what, found, expected| {
                if found == expected { Ok(()) } else { Err(UnevenRuns { index, what, found, expected }) }
            };
            require("wide values", run.pushed, expected)?;
            let part = run.finish();
            require("variables", part.variables, last.variables)?;
            Ok(part)
        });
        let parts = parts.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>, E>>()?;
        copies.into_par_iter().for_each(|room| _ = room.write_copy_of_slice(&last.wide_values));
        // SAFETY: the rooms tile the `total` reserved slots, and each is either a copy of the last run or
        // belongs to a run that pushed as many values as it has slots. A producer cannot swap its run for
        // another: each has a lifetime of its own, and there is no public constructor.
        unsafe { self.wide_values.set_len(self.wide_values.len() + total) };

        // The word in which a run ends was the next one's to write.
        for (index, part) in parts.iter().enumerate() {
            part.bits.words().iter().for_each(|end| bits.words_mut()[first_bit(index + 1) / 64] |= end);
        }
        (0..=repeats).for_each(|_| bits.append(&last.bits));
        self.bits = bits;
        self.wide.reserve(runs * last.variables);
        parts.iter().chain(repeat_n(&last, 1 + repeats)).for_each(|part| self.append_layout(part));
        Ok(())
    }

    /// Appends the inputs of `part`, and the positions of its wide values.
    fn append_layout(&mut self, part: &Part) {
        let first = self.wide.len();
        self.inputs.extend_from_slice(&part.inputs);
        for stretch in &part.wide {
            self.wide.pad_to(first + stretch.start);
            self.wide.push_ones(stretch.len());
        }
        self.wide.pad_to(first + part.variables);
    }
}

/// Asks for 2 MiB pages: in small ones, gibibytes cost a million faults to fill and as many steps to free.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages<T>(memory: &mut [MaybeUninit<T>]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<u8>();
    let skip = start.align_offset(HUGE_PAGE);
    let len = size_of_val(memory).saturating_sub(skip) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies inside `memory`, and this advice changes no contents. A refusal only costs
        // speed.
        unsafe { libc::madvise(start.add(skip).cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages<T>(_: &mut [MaybeUninit<T>]) {}
