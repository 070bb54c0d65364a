//! The variables of the stock SHA-256 gadget, and of the way Filecoin feeds it field elements.

use blstrs::Scalar;
use ff::PrimeField;
use precast_witness::Run;

use super::word::{Sum, Word};

/// FIPS 180-4, section 5.3.3.
const INITIAL_STATE: [u32; 8] =
    [0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19];

/// FIPS 180-4, section 4.2.2.
const ROUND_CONSTANTS: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
];

/// Allocates the 255 bits of `value`, lowest first, and returns its little-endian bytes.
pub(super) fn push_bits_of(run: &mut Run, value: Scalar) -> [u8; 32] {
    let bytes = value.to_bytes_le();
    for (limb, count) in bytes.as_chunks().0.iter().zip([64, 64, 64, 63]) {
        run.push_bits(u64::from_le_bytes(*limb), count);
    }
    bytes
}

/// Allocates the bits of `value` and returns its bytes as message words, the top bit a constant zero.
pub(super) fn decompose(run: &mut Run, value: Scalar) -> [Word; 8] {
    let bytes = push_bits_of(run, value);
    let words = bytes.as_chunks().0;
    std::array::from_fn(|i| Word::new(u32::from_be_bytes(words[i]), if i < 7 { !0 } else { !0x80 }))
}

/// The parent of two nodes of the data tree.
pub(super) fn hash_pair(run: &mut Run, pair: [Scalar; 2]) -> Scalar {
    let message = pair.map(|node| decompose(run, node));
    hash(run, message.as_flattened())
}

/// Hashes `message` and allocates the low 254 bits of the digest as one field element.
pub(super) fn hash(run: &mut Run, message: &[Word]) -> Scalar {
    let mut state = INITIAL_STATE.map(Word::constant);
    let (blocks, rest) = message.as_chunks();
    let zeros = (rest.len() + 3).next_multiple_of(16) - (rest.len() + 3);
    let bits = 32 * message.len() as u64;
    let padding = [1 << 31].into_iter().chain(std::iter::repeat_n(0, zeros));
    let padding = padding.chain([(bits >> 32) as u32, bits as u32]).map(Word::constant);
    let tail: Vec<Word> = rest.iter().copied().chain(padding).collect();
    for block in blocks.iter().chain(tail.as_chunks().0) {
        state = compress(run, state, block);
    }

    let mut digest = [0; 32];
    digest.copy_from_slice(state.map(|word| word.value.to_be_bytes()).as_flattened());
    digest[31] &= 0x3f;
    run.push_wide(Scalar::from_repr_vartime(digest).expect("254 bits are below the modulus"))
}

fn compress(run: &mut Run, state: [Word; 8], block: &[Word; 16]) -> [Word; 8] {
    let schedule = schedule(run, block);
    let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = state;
    // The gadget allocates a round's two sums only where the next round first needs them.
    let mut next_a = Sum::from(a);
    let mut next_e = Sum::from(e);
    for (round, (word, constant)) in schedule.into_iter().zip(ROUND_CONSTANTS).enumerate() {
        if round > 0 {
            e = next_e.allocate(run);
        }
        let sigma = xor3(run, e.rotr(6), e.rotr(11), e.rotr(25));
        let shared = Sum::ch(run, e, f, g) + sigma + h + Word::constant(constant) + word;
        if round > 0 {
            a = next_a.allocate(run);
        }
        let sigma = xor3(run, a.rotr(2), a.rotr(13), a.rotr(22));
        (next_a, next_e) = (Sum::maj(run, a, b, c) + sigma + shared, shared + d);
        (b, c, d, f, g, h) = (a, b, c, e, f, g);
    }
    let sums = [next_a, b.into(), c.into(), d.into(), next_e, f.into(), g.into(), h.into()];
    std::array::from_fn(|i| (sums[i] + state[i]).allocate(run))
}

fn schedule(run: &mut Run, block: &[Word; 16]) -> [Word; 64] {
    let mut words = [Word::constant(0); 64];
    words[..16].copy_from_slice(block);
    for i in 16..64 {
        let far = words[i - 15];
        let near = words[i - 2];
        let far = xor3(run, far.rotr(7), far.rotr(18), far.shr(3));
        let near = xor3(run, near.rotr(17), near.rotr(19), near.shr(10));
        words[i] = (Sum::from(words[i - 16]) + far + words[i - 7] + near).allocate(run);
    }
    words
}

#[inline(always)]
fn xor3(run: &mut Run, a: Word, b: Word, c: Word) -> Word {
    a.xor(run, b).xor(run, c)
}
