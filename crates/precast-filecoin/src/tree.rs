//! The three shapes of tree that registered sectors use.
//!
//! The stock circuits are generic over the shape. The stock dispatch macro covers ten sizes; this one
//! names each shape once.

use filecoin_hashers::poseidon::PoseidonHasher;
use filecoin_proofs::{SectorShapeBase, SectorShapeSub8, SectorShapeTop2};
use storage_proofs_core::merkle::MerkleTreeTrait;

/// A Poseidon tree over a sector.
pub(crate) trait Tree: 'static + MerkleTreeTrait<Hasher = PoseidonHasher> {}

impl Tree for SectorShapeBase {}
impl Tree for SectorShapeSub8 {}
impl Tree for SectorShapeTop2 {}

/// Evaluates `body` with `T` naming the [`Tree`] of a sector size: `with_tree!(size, T => f::<T>(x))`.
macro_rules! with_tree {
    ($size:expr, $tree:ident => $body:expr) => {
        match $size {
            $crate::SectorSize::KiB2 | $crate::SectorSize::MiB8 | $crate::SectorSize::MiB512 => {
                type $tree = filecoin_proofs::SectorShapeBase;
                $body
            }
            $crate::SectorSize::GiB32 => {
                type $tree = filecoin_proofs::SectorShapeSub8;
                $body
            }
            $crate::SectorSize::GiB64 => {
                type $tree = filecoin_proofs::SectorShapeTop2;
                $body
            }
        }
    };
}
pub(crate) use with_tree;
