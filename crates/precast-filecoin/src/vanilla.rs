//! The forms in which the stock crates hand out the vanilla proofs of PoSt and SnapDeals.

use std::borrow::Cow;

use filecoin_proofs_api::{FallbackPoStSectorProof, MerkleTreeTrait, PartitionProofBytes};
use storage_proofs_update::PartitionProof;
use storage_proofs_update::constants::TreeRHasher;

/// The vanilla proof of one sector of a PoSt, or of one partition of a SnapDeals proof, typed or encoded.
pub trait AsVanillaProof {
    /// The proof in bincode, as `filecoin-proofs-api` encodes it.
    fn encoded(&self) -> Cow<'_, [u8]>;
}

impl<P: AsVanillaProof> AsVanillaProof for &P {
    fn encoded(&self) -> Cow<'_, [u8]> {
        P::encoded(self)
    }
}

impl AsVanillaProof for Vec<u8> {
    fn encoded(&self) -> Cow<'_, [u8]> {
        self.into()
    }
}

impl AsVanillaProof for PartitionProofBytes {
    fn encoded(&self) -> Cow<'_, [u8]> {
        self.0.encoded()
    }
}

impl<T: MerkleTreeTrait> AsVanillaProof for FallbackPoStSectorProof<T> {
    fn encoded(&self) -> Cow<'_, [u8]> {
        encode(self).into()
    }
}

impl<T: MerkleTreeTrait<Hasher = TreeRHasher>> AsVanillaProof for PartitionProof<T> {
    fn encoded(&self) -> Cow<'_, [u8]> {
        encode(self).into()
    }
}

pub(crate) fn encode_each(proofs: &[impl AsVanillaProof]) -> Vec<Cow<'_, [u8]>> {
    proofs.iter().map(AsVanillaProof::encoded).collect()
}

/// The stock types hide their fields, so bincode is the one way to read them.
pub(crate) fn encode(proof: &impl serde::Serialize) -> Vec<u8> {
    bincode::serialize(proof).expect("a vanilla proof holds only numbers and lists")
}
