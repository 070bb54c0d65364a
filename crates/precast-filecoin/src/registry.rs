//! The network's `registered_proof` numbers. Seal, update and PoSt proofs each count from zero, in
//! blocks of the five sector sizes. The stock crate keeps its own table private, but its enums declare their
//! variants in this order, so `proof as u64` is a proof's number.

use filecoin_proofs_api::{PoStType, RegisteredPoStProof, RegisteredSealProof, RegisteredUpdateProof};

use crate::{CircuitId, Kind, RequestError, SectorSize};

/// Seal proofs by number.
pub(crate) const SEAL: [RegisteredSealProof; 20] = {
    use RegisteredSealProof::*;
    [
        StackedDrg2KiBV1,
        StackedDrg8MiBV1,
        StackedDrg512MiBV1,
        StackedDrg32GiBV1,
        StackedDrg64GiBV1,
        StackedDrg2KiBV1_1,
        StackedDrg8MiBV1_1,
        StackedDrg512MiBV1_1,
        StackedDrg32GiBV1_1,
        StackedDrg64GiBV1_1,
        StackedDrg2KiBV1_1_Feat_SyntheticPoRep,
        StackedDrg8MiBV1_1_Feat_SyntheticPoRep,
        StackedDrg512MiBV1_1_Feat_SyntheticPoRep,
        StackedDrg32GiBV1_1_Feat_SyntheticPoRep,
        StackedDrg64GiBV1_1_Feat_SyntheticPoRep,
        StackedDrg2KiBV1_2_Feat_NonInteractivePoRep,
        StackedDrg8MiBV1_2_Feat_NonInteractivePoRep,
        StackedDrg512MiBV1_2_Feat_NonInteractivePoRep,
        StackedDrg32GiBV1_2_Feat_NonInteractivePoRep,
        StackedDrg64GiBV1_2_Feat_NonInteractivePoRep,
    ]
};

/// Update proofs by number.
pub(crate) const UPDATE: [RegisteredUpdateProof; 5] = {
    use RegisteredUpdateProof::*;
    [StackedDrg2KiBV1, StackedDrg8MiBV1, StackedDrg512MiBV1, StackedDrg32GiBV1, StackedDrg64GiBV1]
};

/// PoSt proofs by number. Go calls the last five `V1_1`.
pub(crate) const POST: [RegisteredPoStProof; 15] = {
    use RegisteredPoStProof::*;
    [
        StackedDrgWinning2KiBV1,
        StackedDrgWinning8MiBV1,
        StackedDrgWinning512MiBV1,
        StackedDrgWinning32GiBV1,
        StackedDrgWinning64GiBV1,
        StackedDrgWindow2KiBV1,
        StackedDrgWindow8MiBV1,
        StackedDrgWindow512MiBV1,
        StackedDrgWindow32GiBV1,
        StackedDrgWindow64GiBV1,
        StackedDrgWindow2KiBV1_2,
        StackedDrgWindow8MiBV1_2,
        StackedDrgWindow512MiBV1_2,
        StackedDrgWindow32GiBV1_2,
        StackedDrgWindow64GiBV1_2,
    ]
};

impl CircuitId {
    /// The circuit that proves `registered_proof` of this kind.
    pub fn from_registered(kind: Kind, registered_proof: u64) -> Result<Self, RequestError> {
        let (first, last) = match kind {
            Kind::PoRep => (0, 19),
            Kind::Snap | Kind::WinningPost => (0, 4),
            Kind::WindowPost => (5, 14),
        };
        crate::error::require!(
            (first..=last).contains(&registered_proof),
            "registered_proof {registered_proof} is not a {} proof: those are {first} to {last}",
            kind.title()
        );
        Ok(Self::numbered(kind, registered_proof))
    }

    pub(crate) fn of_seal(proof: RegisteredSealProof) -> Self {
        Self::numbered(Kind::PoRep, proof as u64)
    }

    pub(crate) fn of_update(proof: RegisteredUpdateProof) -> Self {
        Self::numbered(Kind::Snap, proof as u64)
    }

    pub(crate) fn of_post(proof: RegisteredPoStProof) -> Self {
        let kind = if proof.typ() == PoStType::Winning { Kind::WinningPost } else { Kind::WindowPost };
        Self::numbered(kind, proof as u64)
    }

    fn numbered(kind: Kind, registered_proof: u64) -> Self {
        Self::new(kind, SectorSize::ALL[(registered_proof % 5) as usize])
    }

    /// The `registered_proof` that the network uses today for this circuit; for PoRep, the interactive one.
    pub const fn registered_proof(self) -> u64 {
        let first = match self.kind() {
            Kind::PoRep => 5,
            Kind::Snap | Kind::WinningPost => 0,
            Kind::WindowPost => 10,
        };
        first + self.size() as u64
    }
}

/// A miner's prover id: its actor number in LEB128, padded with zeros.
pub fn prover_id(miner_id: u64) -> [u8; 32] {
    let mut buffer = unsigned_varint::encode::u64_buffer();
    let digits = unsigned_varint::encode::u64(miner_id, &mut buffer);
    let mut id = [0; 32];
    id[..digits.len()].copy_from_slice(digits);
    id
}

/// The miner whose prover id this is.
pub(crate) fn miner_id(id: &[u8; 32]) -> Option<u64> {
    let (number, _) = unsigned_varint::decode::u64(id).ok()?;
    (prover_id(number) == *id).then_some(number)
}

#[cfg(test)]
mod tests {
    use filecoin_proofs_api::ApiVersion;

    use super::*;

    #[test]
    fn numbers_agree_with_the_stock_configurations() {
        let size = |number: usize| SectorSize::ALL[number % 5].bytes();
        let seals = SEAL.iter().map(|proof| proof.as_v1_config()).enumerate();
        for (number, config) in seals.chain(UPDATE.iter().map(|proof| proof.as_v1_config()).enumerate()) {
            assert_eq!(config.porep_id[..8], (number as u64).to_le_bytes());
            assert_eq!(config.sector_size.0, size(number));
        }
        for (number, proof) in POST.into_iter().enumerate() {
            assert_eq!(proof.sector_size().0, size(number));
            assert_eq!(proof.typ() == PoStType::Winning, number < 5);
            assert_eq!(proof.version() == ApiVersion::V1_2_0, number >= 10);
        }
    }

    #[test]
    fn prover_ids_are_leb128() {
        assert_eq!(prover_id(0), [0; 32]);
        assert_eq!(prover_id(1000)[..3], [0xe8, 0x07, 0]);
        assert_eq!(prover_id(u64::MAX)[8..11], [0xff, 1, 0]);
    }

    #[test]
    fn only_a_miners_prover_id_names_a_miner() {
        let read = |digits: &[u8]| miner_id(&std::array::from_fn(|i| digits.get(i).copied().unwrap_or(0)));
        let ten_digits = |last| [&[0xff; 9][..], &[last]].concat();
        assert_eq!(read(&[]), Some(0));
        assert_eq!(read(&[0xe8, 0x07]), Some(1000));
        assert_eq!(read(&[0x80, 0x01]), Some(128));
        assert_eq!(read(&ten_digits(1)), Some(u64::MAX));
        for digits in [&[0xe8][..], &[1, 1], &[0, 1], &[7; 32], &ten_digits(2)] {
            assert_eq!(read(digits), None, "{digits:?}");
        }
    }

    #[test]
    fn variants_are_in_the_networks_order() {
        assert!(SEAL.into_iter().map(|proof| proof as u64).eq(0..20));
        assert!(UPDATE.into_iter().map(|proof| proof as u64).eq(0..5));
        assert!(POST.into_iter().map(|proof| proof as u64).eq(0..15));
    }
}
