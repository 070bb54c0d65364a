//! The stock `UInt32` gadget, 32 booleans at a time.
//!
//! The stock gadgets fold constants and negations away instead of allocating them, so which variables exist
//! depends on both. Each operation here applies the stock case analysis to all 32 bits at once.

use precast_witness::Run;

/// 32 booleans, each a constant, a variable or a variable's negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Word {
    pub(super) value: u32,
    /// The bits that are not constants.
    variable: u32,
    /// The negated variables and the constant ones, so that `value ^ flip` holds the variables themselves.
    flip: u32,
}

impl Word {
    /// A word whose bits are variables where `variable` is set and constants elsewhere.
    pub(super) const fn new(value: u32, variable: u32) -> Self {
        Self { value, variable, flip: value & !variable }
    }

    pub(super) const fn constant(value: u32) -> Self {
        Self::new(value, 0)
    }

    pub(super) fn rotr(self, by: u32) -> Self {
        self.map(|bits| bits.rotate_right(by))
    }

    pub(super) fn shr(self, by: u32) -> Self {
        self.map(|bits| bits >> by)
    }

    fn map(self, f: impl Fn(u32) -> u32) -> Self {
        Self { value: f(self.value), variable: f(self.variable), flip: f(self.flip) }
    }

    /// The bits that are the constant one.
    fn ones(self) -> u32 {
        self.value & !self.variable
    }

    /// Allocates the XOR of the underlying variables where both sides have one.
    #[inline(always)]
    pub(super) fn xor(self, run: &mut Run, other: Self) -> Self {
        let value = self.value ^ other.value;
        let flip = self.flip ^ other.flip;
        push_selected(run, (value ^ flip).into(), (self.variable & other.variable).into());
        Self { value, variable: self.variable | other.variable, flip }
    }
}

/// Words that are yet to be added up. An addition allocates the same whichever of its bits are negated.
#[derive(Clone, Copy)]
pub(super) struct Sum {
    total: u64,
    operands: u64,
    variable: u32,
}

impl Sum {
    /// SHA-256's choice: `b` where `a` is set and `c` elsewhere.
    #[inline(always)]
    pub(super) fn ch(run: &mut Run, a: Word, b: Word, c: Word) -> Self {
        let choose = |b, c| a.value & b | !a.value & c;
        let value = choose(b.value, c.value);
        // A constant one for `a` is not folded. With a constant one for `b` or `c` the result is a negated AND.
        let allocated = a.variable & (b.variable | c.variable) | a.ones() & b.variable & c.variable;
        push_selected(run, (value ^ (b.ones() | c.ones())).into(), allocated.into());
        let variable =
            a.variable & (b.variable | c.variable | b.value ^ c.value) | choose(b.variable, c.variable);
        Self { total: value.into(), operands: 1, variable }
    }

    /// SHA-256's majority.
    #[inline(always)]
    pub(super) fn maj(run: &mut Run, a: Word, b: Word, c: Word) -> Self {
        let majority = |f: fn(Word) -> u32| f(a) & f(b) | f(a) & f(c) | f(b) & f(c);
        let value = majority(|word| word.value);
        // Two variables give one AND, negated if the constant is one. Three give the result, then `b & c`.
        let two = majority(|word| word.variable);
        let three = a.variable & b.variable & c.variable;
        let result = value ^ (a.ones() | b.ones() | c.ones());
        let selected = if three == u32::MAX { u64::MAX } else { interleave(two, three) };
        push_selected(run, interleave(result, b.value & c.value), selected);
        let decided = majority(Word::ones) | majority(|word| !word.value & !word.variable);
        Self { total: value.into(), operands: 1, variable: !decided }
    }

    /// Allocates the sum with every carry that this many operands could have, unless all are constants.
    #[inline(always)]
    pub(super) fn allocate(self, run: &mut Run) -> Word {
        if self.variable == 0 {
            return Word::constant(self.total as u32);
        }
        run.push_bits(self.total, (self.operands * u64::from(u32::MAX)).ilog2() + 1);
        Word::new(self.total as u32, u32::MAX)
    }
}

impl From<Word> for Sum {
    fn from(word: Word) -> Self {
        Self { total: word.value.into(), operands: 1, variable: word.variable }
    }
}

impl<T: Into<Sum>> std::ops::Add<T> for Sum {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: T) -> Self {
        let other = other.into();
        Self {
            total: self.total + other.total,
            operands: self.operands + other.operands,
            variable: self.variable | other.variable,
        }
    }
}

/// Appends the bits of `bits` at the set positions of `selected`, lowest first.
#[inline(always)]
fn push_selected(run: &mut Run, bits: u64, mut selected: u64) {
    while selected != 0 {
        let start = selected.trailing_zeros();
        run.push_bits(bits >> start, (selected >> start).trailing_ones());
        // The carry runs through the lowest stretch of ones and clears it.
        selected &= selected.wrapping_add(1 << start);
    }
}

/// The bits of `even` and `odd` in turn, lowest first.
#[inline(always)]
fn interleave(even: u32, odd: u32) -> u64 {
    let spread = |bits: u32| {
        let step = |bits: u64, shift: u32| (bits | bits << shift) & (u64::MAX / ((1 << shift) + 1));
        [16, 8, 4, 2, 1].into_iter().fold(bits.into(), step)
    };
    spread(even) | spread(odd) << 1
}

#[cfg(test)]
impl Word {
    /// This word with the same value, its variables under `mask` standing negated.
    pub(super) fn negating(self, mask: u32) -> Self {
        Self { flip: self.flip ^ mask & self.variable, ..self }
    }
}
