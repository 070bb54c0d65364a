//! A collision-resistant digest of a request, so that its payload need not be kept to compare others with.

use std::hash::{Hash, Hasher};

use blake2b_simd::blake2bp::{self, blake2bp};

/// A slice of this many bytes or more is cut into [`PIECES`], which are digested on threads of their own.
const LARGE: usize = 4 << 20;
const PIECES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint([u8; 64]);

impl Fingerprint {
    /// `Hash` writes every length before its list, so different contents give different streams of bytes.
    pub(crate) fn of(contents: &impl Hash) -> Self {
        let mut digest = Digest::default();
        contents.hash(&mut digest);
        digest.fingerprint()
    }
}

#[derive(Default)]
struct Digest {
    small_slices: blake2bp::State,
    /// Each large slice's place among the small ones, and the digests of its pieces. They are kept apart so that no
    /// small slice can pass for them.
    large_slices: blake2bp::State,
}

impl Digest {
    fn fingerprint(&self) -> Fingerprint {
        let halves = [&self.small_slices, &self.large_slices].map(|state| *state.finalize().as_array());
        Fingerprint(*blake2bp(halves.as_flattened()).as_array())
    }
}

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        if bytes.len() < LARGE {
            self.small_slices.update(bytes);
            return;
        }
        self.large_slices.update(&self.small_slices.count().to_le_bytes());
        std::thread::scope(|scope| {
            let start =
                |piece| (piece, std::thread::Builder::new().spawn_scoped(scope, move || blake2bp(piece)));
            let threads: Vec<_> = bytes.chunks(bytes.len().div_ceil(PIECES)).map(start).collect();
            for (piece, thread) in threads {
                // The caller digests a piece whose thread could not start.
                let digest = thread.ok().and_then(|thread| thread.join().ok());
                self.large_slices.update(digest.unwrap_or_else(|| blake2bp(piece)).as_bytes());
            }
        });
    }

    fn finish(&self) -> u64 {
        let Fingerprint(bytes) = self.fingerprint();
        u64::from_le_bytes(std::array::from_fn(|i| bytes[i]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_piece_of_a_large_slice_and_all_around_it_count() {
        let mut bytes = vec![0_u8; LARGE + 3];
        let original = Fingerprint::of(&(&bytes, 1));
        assert_eq!(Fingerprint::of(&(bytes.clone(), 1)), original);
        assert_ne!(Fingerprint::of(&(&bytes, 2)), original);
        for place in (0..bytes.len()).step_by(LARGE / PIECES + 1).chain([LARGE + 2]) {
            bytes[place] = 1;
            assert_ne!(Fingerprint::of(&(&bytes, 1)), original, "byte {place}");
            bytes[place] = 0;
        }
    }
}
