//! Seeded damage to bytes, text and requests. Most of it is slight, so that it gets past the first checks.

use std::ops::Range;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use precast_filecoin::{Kind, Priority, Request, SectorSize};
use prost::encoding::{DecodeContext, WireType, decode_key, encode_key, encode_varint, skip_field};
use rand::Rng as _;

use super::rig::request;

pub(super) type Rng = rand_chacha::ChaCha8Rng;

/// A valid 2 KiB request of each kind, in the order of [`Kind::ALL`].
pub(super) static SAMPLES: LazyLock<[Request; 4]> =
    LazyLock::new(|| Kind::ALL.map(|kind| request(&format!("{kind}-2k"), 1)));

const NUMBERS: [u64; 12] = [0, 1, 2, 7, 8, 255, 256, 2349, 1 << 31, u32::MAX as u64, 1 << 63, u64::MAX];
const TOKENS: &str = "\"|'|\\|,|:|=|.|-|+|[|]|{|}|[]|{}|null|true|\n|\r\n|\0|\t| |#|\u{feff}|\u{1b}[2J|é|İ|💥|\\u0000|\
                      \\n|\\ud800|1e999|.5|0x|_|nan|340282366920938463463374607431768211456|GiB|unix://|~/";

pub(super) fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.gen_range(0..items.len())].clone()
}

fn number(rng: &mut Rng) -> u64 {
    if rng.r#gen() { pick(rng, &NUMBERS) } else { rng.gen_range(0..24) }
}

/// Headers and trailers hold most of a format's structure.
fn position(rng: &mut Rng, length: usize) -> usize {
    match rng.gen_range(0..6) {
        0 => rng.gen_range(0..=length.min(128)),
        1 => rng.gen_range(length.saturating_sub(512)..=length),
        _ => rng.gen_range(0..=length),
    }
}

fn span(rng: &mut Rng, length: usize) -> Range<usize> {
    let start = position(rng, length);
    start..length.min(start + pick(rng, &[1, 2, 4, 8, 32, 96, 240]))
}

fn overwrite(data: &mut [u8], at: usize, new: &[u8]) {
    data.iter_mut().skip(at).zip(new).for_each(|(old, new)| *old = *new);
}

/// One change to binary data.
pub(super) fn bytes(rng: &mut Rng, data: &mut Vec<u8>) {
    let span = span(rng, data.len());
    match rng.gen_range(0..10) {
        0 => data.truncate(span.start),
        1 => drop(data.drain(span)),
        2 => drop(data.splice(span.end..span.end, data[span].to_vec())),
        3 => data[span].fill(pick(rng, &[0, 0xff])),
        4 => overwrite(data, position(rng, span.start), &[rng.r#gen()]),
        5 | 6 => data[span].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.gen_range(0..8)),
        _ => {
            // Among hashes and points, a run of zeros gives away a count or an index.
            let zeros = data[span.start..].windows(3).position(|run| run == [0; 3]).unwrap_or(0);
            let at = (span.start + zeros + pick(rng, &[0, 0, 1, 4])).saturating_sub(1);
            overwrite(data, at, &number(rng).to_le_bytes()[..pick(rng, &[1, 4, 8])]);
        }
    }
}

/// One change to JSON, TOML or a name.
pub(super) fn text(rng: &mut Rng, data: &mut Vec<u8>) {
    let at = position(rng, data.len());
    let token = pick(rng, &TOKENS.split('|').collect::<Vec<_>>());
    let (range, new) = match rng.gen_range(0..10) {
        0 | 1 => return bytes(rng, data),
        2 | 3 => (at..at, token.into()),
        4 => (digits(data, at), token.into()),
        5..=7 => (digits(data, at), number(rng).to_string().into_bytes()),
        _ => {
            let group = group(data, at);
            let old = &data[group.clone()];
            let with_comma = group.start.saturating_sub(1)..group.end;
            pick(
                rng,
                &[(group.clone(), [old, b",", old].concat()), (group, token.into()), (with_comma, vec![])],
            )
        }
    };
    data.splice(range, new);
}

/// The first number from `at` on.
fn digits(data: &[u8], at: usize) -> Range<usize> {
    let start = at + data[at..].iter().position(u8::is_ascii_digit).unwrap_or(0);
    start..start + data[start..].iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// The first list or object from `at` on.
fn group(data: &[u8], at: usize) -> Range<usize> {
    let start = at + data[at..].iter().position(|byte| b"[{".contains(byte)).unwrap_or(0);
    let mut depth = 0;
    let closes = |byte: &u8| {
        depth += i32::from(b"[{".contains(byte)) - i32::from(b"]}".contains(byte));
        depth <= 0
    };
    start..data[start..].iter().position(closes).map_or(data.len(), |last| start + last + 1)
}

/// `clean` after one change, or a few.
pub(super) fn some<T: Clone>(rng: &mut Rng, clean: &T, change: fn(&mut Rng, &mut T)) -> T {
    let mut changed = clean.clone();
    (0..pick(rng, &[1, 1, 1, 2, 4])).for_each(|_| change(rng, &mut changed));
    changed
}

/// One change to a request: mostly inside its payload, else to what it says about it.
pub(super) fn payload_or_label(rng: &mut Rng, request: &mut Request) {
    let proofs = &mut request.vanilla_proofs;
    let which = rng.gen_range(0..proofs.len().max(1));
    match rng.gen_range(0..10) {
        0..=2 => label(rng, request),
        3 if proofs.is_empty() => text(rng, &mut request.vanilla_proof),
        _ if proofs.is_empty() => inside_c1(rng, &mut request.vanilla_proof),
        3 => match rng.gen_range(0..4) {
            0 => drop(proofs.remove(which)),
            1 => proofs.push(proofs[which].clone()),
            2 => proofs.reverse(),
            _ => proofs[which] = SAMPLES[rng.gen_range(1..4)].vanilla_proofs[0].clone(),
        },
        _ => bytes(rng, &mut proofs[which]),
    }
}

fn label(rng: &mut Rng, request: &mut Request) {
    match rng.gen_range(0..12) {
        0 => request.proof_kind = Some(pick(rng, &Kind::ALL)),
        1 => request.priority = Some(pick(rng, &Priority::ALL)),
        2 => request.sector_size = pick(rng, &SectorSize::ALL).bytes(),
        3 => (request.registered_proof, request.sector_size) = (number(rng), 0),
        4 => request.sector_number = number(rng),
        5 => request.miner_id = number(rng),
        6 => request.partition_index = number(rng) as u32,
        7 => request.request_id = TOKENS.repeat(pick(rng, &[0, 1, 20])),
        8 => bytes(rng, &mut request.randomness),
        9 => bytes(rng, &mut request.comm_r_old),
        10 => bytes(rng, &mut request.comm_r_new),
        _ => bytes(rng, &mut request.comm_d_new),
    }
}

/// Changes the JSON that a C1 file holds in base64, unless an earlier change has made that unreadable.
fn inside_c1(rng: &mut Rng, file: &mut Vec<u8>) {
    let Some(encoded) = file.split(|&byte| byte == b'"').max_by_key(|part| part.len()) else { return };
    let Ok(mut output) = BASE64_STANDARD.decode(encoded) else { return };
    let start = encoded.as_ptr().addr() - file.as_ptr().addr();
    text(rng, &mut output);
    file.splice(start..start + encoded.len(), BASE64_STANDARD.encode(output).into_bytes());
}

/// The offset after each field of an encoded message, up to the first malformed one.
fn field_ends(message: &[u8]) -> Vec<usize> {
    let mut rest = message;
    let next_end = || {
        let (tag, wire_type) = decode_key(&mut rest).ok()?;
        skip_field(wire_type, tag, &mut rest, DecodeContext::default()).ok()?;
        Some(message.len() - rest.len())
    };
    std::iter::from_fn(next_end).collect()
}

/// One change to an encoded protobuf message.
pub(super) fn protobuf(rng: &mut Rng, message: &mut Vec<u8>) {
    let bounds = [&[0], &field_ends(message)[..], &[message.len()]].concat();
    let field = pick(rng, &bounds.windows(2).map(|pair| pair[0]..pair[1]).collect::<Vec<_>>());
    match rng.gen_range(0..6) {
        0 => bytes(rng, message),
        1 => drop(message.drain(field)),
        2 => message.extend_from_within(field),
        // Its key, or its length.
        3 => overwrite(message, field.start + rng.gen_range(0..3), &[rng.r#gen()]),
        _ => {
            use WireType::{LengthDelimited, SixtyFourBit, StartGroup, Varint};
            let wire_type = pick(rng, &[Varint, Varint, LengthDelimited, SixtyFourBit, StartGroup]);
            encode_key(pick(rng, &[1, 2, 3, 4, 5, 10, 11, 20, 22, 23, 30, 1000]), wire_type, message);
            encode_varint(number(rng), message);
        }
    }
}
