//! Cuts the challenges out of a C1 output's JSON without parsing them.
//!
//! They are nearly all of its 38 MB. A JSON parser takes a step for every number in them, where this looks
//! only at braces and quotes.

use memchr::{memchr, memchr3_iter};

/// The output is an object, `vanilla_proofs` is one within it, and the challenges are those within that.
const CHALLENGE_DEPTH: usize = 3;

/// JSON whose objects at the depth of a challenge are taken out.
pub(super) struct Skeleton<'a> {
    /// What is left, with [`STUB`](Self::STUB) in the place of each.
    pub(super) text: String,
    /// The objects, in order. Nothing says that they are valid.
    pub(super) cuts: Vec<&'a str>,
}

impl<'a> Skeleton<'a> {
    pub(super) const STUB: &'static str = "{}";

    /// `None` if the braces do not match, there are more than `max_cuts` objects, or an escape could hide a
    /// quote. No program writes an escape into a C1 output.
    pub(super) fn of(json: &'a str, max_cuts: usize) -> Option<Self> {
        let bytes = json.as_bytes();
        if memchr(b'\\', bytes).is_some() {
            return None;
        }
        let mut skeleton = Self { text: String::new(), cuts: Vec::new() };
        let mut depth = 0usize;
        let mut is_in_string = false;
        // Where the text that is neither copied nor cut yet begins.
        let mut start = 0;
        for at in memchr3_iter(b'{', b'}', b'"', bytes) {
            match bytes[at] {
                b'"' => is_in_string = !is_in_string,
                _ if is_in_string => {}
                b'{' => {
                    depth += 1;
                    if depth == CHALLENGE_DEPTH {
                        skeleton.text.extend([&json[start..at], Self::STUB]);
                        start = at;
                    }
                }
                _ => {
                    if depth == CHALLENGE_DEPTH {
                        skeleton.cuts.push(&json[start..=at]);
                        start = at + 1;
                    }
                    depth = depth.checked_sub(1).filter(|_| skeleton.cuts.len() <= max_cuts)?;
                }
            }
        }
        (depth == 0).then(|| {
            skeleton.text.push_str(&json[start..]);
            skeleton
        })
    }
}
