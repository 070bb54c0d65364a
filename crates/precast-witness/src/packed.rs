//! A circuit's values at one bit for each boolean.

use bellpepper_core::Index;
use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;

use crate::{Bitmap, RankedBitmap};

/// An auxiliary value as it is stored.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// Zero or one.
    Bit(bool),
    /// Any field element, zero and one included.
    Wide(&'a Scalar),
}

/// The values of all of a circuit's variables.
///
/// Packing is an encoding, not an assumption: a producer may store any position as wide, so two
/// witnesses are equal when their decoded values are.
#[derive(Clone)]
pub struct Witness {
    inputs: Vec<Scalar>,
    bits: Bitmap,
    wide: RankedBitmap,
    wide_values: Vec<Scalar>,
}

impl Witness {
    /// The public inputs, starting with the constant one.
    pub fn inputs(&self) -> &[Scalar] {
        &self.inputs
    }

    /// The number of auxiliary variables.
    pub fn aux_len(&self) -> usize {
        self.bits.len()
    }

    /// The auxiliary variables that are stored as a one bit. Wide positions are clear.
    pub fn bits(&self) -> &Bitmap {
        &self.bits
    }

    /// The auxiliary variables that are stored as field elements.
    pub fn wide(&self) -> &RankedBitmap {
        &self.wide
    }

    /// The values at the [`wide`](Self::wide) positions, in order.
    pub fn wide_values(&self) -> &[Scalar] {
        &self.wide_values
    }

    /// Auxiliary variable `index` as it is stored.
    #[inline]
    pub fn value(&self, index: usize) -> Value<'_> {
        if self.wide.bits().get(index) {
            Value::Wide(&self.wide_values[self.wide.rank(index)])
        } else {
            Value::Bit(self.bits.get(index))
        }
    }

    /// Auxiliary variable `index`, decoded.
    #[inline]
    pub fn aux(&self, index: usize) -> Scalar {
        match self.value(index) {
            Value::Bit(false) => Scalar::ZERO,
            Value::Bit(true) => Scalar::ONE,
            Value::Wide(value) => *value,
        }
    }

    /// The heap memory that the values take.
    pub fn size_in_bytes(&self) -> usize {
        size_of_val(self.inputs())
            + size_of_val(self.wide_values())
            + 2 * size_of_val(self.bits.words())
            + size_of_val(self.wide.ranks())
    }

    /// The first variable, inputs before auxiliaries, that decodes to another value in `other` or that only
    /// one of the two has.
    pub fn first_difference(&self, other: &Self) -> Option<Index> {
        let inputs = self.inputs.len().max(other.inputs.len());
        if let Some(input) = (0..inputs).find(|&i| self.inputs.get(i) != other.inputs.get(i)) {
            return Some(Index::Input(input));
        }
        let shared = self.aux_len().min(other.aux_len());
        (0..shared.div_ceil(64))
            .into_par_iter()
            .filter(|&word| !self.same_bits_only(other, word))
            .find_map_first(|word| {
                (64 * word..shared.min(64 * word + 64)).find(|&i| self.aux(i) != other.aux(i))
            })
            .or((self.aux_len() != other.aux_len()).then_some(shared))
            .map(Index::Aux)
    }

    /// Fills in the values of an outline's layout.
    pub(crate) fn with_wide_values(self, wide_values: Vec<Scalar>) -> Self {
        Self { wide_values, ..self }
    }

    /// Whether both hold nothing but bits in bitmap word `word`, and the same ones.
    fn same_bits_only(&self, other: &Self, word: usize) -> bool {
        self.wide.bits().words()[word] | other.wide.bits().words()[word] == 0
            && self.bits.words()[word] == other.bits.words()[word]
    }
}

impl PartialEq for Witness {
    fn eq(&self, other: &Self) -> bool {
        self.first_difference(other).is_none()
    }
}

impl std::fmt::Debug for Witness {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Witness")
            .field("inputs", &self.inputs.len())
            .field("aux", &self.aux_len())
            .field("wide", &self.wide_values.len())
            .finish()
    }
}

/// Collects a run of variables in the order in which a circuit allocates them.
///
/// The constant one is not part of any run: [`finish`](Self::finish) adds it, so runs that were filled
/// apart can be joined without a stray input.
#[derive(Clone, Debug, Default)]
pub struct WitnessBuilder {
    pub(crate) inputs: Vec<Scalar>,
    pub(crate) bits: Bitmap,
    pub(crate) wide: Bitmap,
    pub(crate) wide_values: Vec<Scalar>,
}

impl WitnessBuilder {
    /// Appends a public input and returns its index, counting the constant one.
    pub fn push_input(&mut self, value: Scalar) -> usize {
        self.inputs.push(value);
        self.inputs.len()
    }

    /// Appends an auxiliary variable, as a bit if it is one, and returns its index.
    #[inline]
    pub fn push(&mut self, value: Scalar) -> usize {
        let index = self.bits.len();
        if value == Scalar::ZERO || value == Scalar::ONE {
            self.push_bits(u64::from(value == Scalar::ONE), 1);
        } else {
            self.push_wide(value);
        }
        index
    }

    /// Appends the low `count` bits of `bits` as auxiliary variables, lowest first.
    #[inline]
    pub fn push_bits(&mut self, bits: u64, count: u32) {
        self.bits.push(bits, count);
        self.wide.push(0, count);
    }

    /// Appends an auxiliary variable as a field element, whatever its value.
    #[inline]
    pub fn push_wide(&mut self, value: Scalar) {
        self.bits.push(0, 1);
        self.wide.push(1, 1);
        self.wide_values.push(value);
    }

    /// The witness that holds the constant one and then these variables.
    pub fn finish(mut self) -> Witness {
        self.inputs.insert(0, Scalar::ONE);
        Witness {
            inputs: self.inputs,
            bits: self.bits,
            wide: RankedBitmap::new(self.wide),
            wide_values: self.wide_values,
        }
    }
}
