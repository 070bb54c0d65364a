//! Checks a PoSt's vanilla proofs, and decides whether some sectors or the whole request are to blame.
//!
//! A caller proves again without the bad sectors, and loses their power for the deadline. So the list must
//! be complete, and a mistake in the request, which makes every sector fail, must put no sector on it.

use rayon::prelude::*;

use super::{Challenged, Post};
use crate::claim::Depth;
use crate::claim::wire::{Hash, Node, check_each};
use crate::error::require;
use crate::{Kind, RequestError};

/// The bits of the randomness's last byte that the chain clears.
const TOP_TWO_BITS: u8 = 0xc0;
const CLEAR_TOP_BITS: &str = "clear its top two bits (byte 31 &= 0x3f), as the chain does";

/// What is wrong with one vanilla proof.
enum Fault {
    /// It does not answer this request's challenges.
    Mismatched(RequestError),
    /// It cannot be read, or is given twice in ways that disagree.
    Unreadable(RequestError),
    /// It answers the challenges, with values that do not hash to the sector's commitment.
    Damaged(RequestError),
}

impl Fault {
    fn into_error(self) -> RequestError {
        match self {
            Self::Mismatched(error) | Self::Unreadable(error) | Self::Damaged(error) => error,
        }
    }
}

/// Reads the request's randomness. The stock prover takes any field element, masked or not.
pub(crate) fn read_randomness(bytes: &[u8]) -> Result<Node, RequestError> {
    if let Ok(array) = <[u8; 32]>::try_from(bytes) {
        require!(Node::try_from(array).is_ok(), "randomness is not a field element; {CLEAR_TOP_BITS}");
    }
    Node::named("randomness", bytes)
}

impl Post {
    /// Checks every sector. Once one is bad, the others are hashed whatever `depth` says.
    pub(super) fn check_sectors(&self, depth: Depth) -> Result<(), RequestError> {
        let places = || (0..self.sectors.len()).into_par_iter();
        let faults: Vec<Option<Fault>> = places().map(|i| self.check_layout(i).err()).collect();
        let some_sector_answers = faults.iter().any(|fault| matches!(fault, None | Some(Fault::Damaged(_))));
        for fault in faults.iter().filter(|_| !some_sector_answers) {
            if let Some(Fault::Mismatched(error)) = fault {
                return Err(error.clone());
            }
        }
        if depth == Depth::Layout && faults.iter().all(Option::is_none) {
            return Ok(());
        }
        let diagnose = |(sector, fault): (&Challenged, Option<Fault>)| {
            let error = fault.map(Fault::into_error).or_else(|| sector.check_paths().err())?;
            Some((sector.id, error))
        };
        let bad: Vec<_> = self.sectors.par_iter().zip(faults).filter_map(diagnose).collect();
        if bad.is_empty() { Ok(()) } else { Err(RequestError::of_sectors(&bad)) }
    }

    /// Checks all of the `i`th sector but the hashes along its paths.
    fn check_layout(&self, i: usize) -> Result<(), Fault> {
        let sector = &self.sectors[i];
        if let Some(error) = &sector.unreadable {
            return Err(Fault::Unreadable(error.clone().within(format_args!("sector {}", sector.id))));
        }
        self.check_challenges(i).map_err(|error| Fault::Mismatched(error.within(sector)))?;
        sector.check_roots().map_err(|error| Fault::Damaged(error.within(sector)))
    }

    fn check_challenges(&self, i: usize) -> Result<(), RequestError> {
        let paths = &self.sectors[i].openings.paths;
        let needed = match self.circuit.kind() {
            Kind::WinningPost => self.params.sector_count,
            _ => self.params.challenge_count,
        };
        let found = paths.len();
        let title = self.circuit.kind().title();
        require!(found == needed, "it answers {found} challenges where a {title} has {needed}");
        for (n, path) in paths.iter().enumerate() {
            let position = path.position(Hash::Poseidon, self.circuit.size())? as u64;
            let challenge = self.challenge(i, n);
            require!(
                position == challenge,
                "challenge {n} is node {challenge}, but it opens node {position}; {}",
                self.why_other_challenges()
            );
        }
        Ok(())
    }

    fn why_other_challenges(&self) -> String {
        if self.randomness.0[31] & TOP_TWO_BITS == 0 {
            "it was made for another randomness, registered_proof or place in the partition".into()
        } else {
            format!("the request's randomness is not masked: {CLEAR_TOP_BITS}")
        }
    }
}

impl Challenged {
    pub(super) fn check_roots(&self) -> Result<(), RequestError> {
        let openings = &self.openings;
        // The stock prover copies both roots from `p_aux`, so a new vanilla proof would have the same ones.
        require!(
            Node::comm_r(openings.comm_c, openings.comm_r_last) == self.comm_r,
            "it does not open to its comm_r: the sector's cache (comm_c or comm_r_last in p_aux) is damaged \
             or is another sector's; restore the cache, or prove without the sector"
        );
        for (n, path) in openings.paths.iter().enumerate() {
            require!(path.root == openings.comm_r_last, "challenge {n} has the root of another tree");
        }
        Ok(())
    }

    fn check_paths(&self) -> Result<(), RequestError> {
        let paths = &self.openings.paths;
        check_each(paths.len(), &|n| {
            require!(
                paths[n].check_hashes(Hash::Poseidon).is_ok(),
                "{self}: the Merkle path of challenge {n} does not hash to its root; regenerate it from the \
                 sealed sector, which is damaged if that fails too"
            );
            Ok(())
        })
    }
}
