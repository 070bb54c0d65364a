//! The backend's stages, for the equivalence suite.

use blst::blst_fr;
use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use ff::Field;
use precast_groth16::conformance::{Primitives, Transform};
use precast_groth16::{CpuBackend, ProverError};
use precast_pce::{Matrix, Pce};
use precast_srs::{Point, Query};
use precast_witness::Witness;

use crate::msm::{self, Curve};
use crate::workspace::{SCALAR_BYTES, Sizes, Workspace, upload_scalars};
use crate::{EcGpuBackend, Result, ntt};

impl EcGpuBackend {
    /// Ones go the way of a witness's set bits, and all other scalars the way of its wide values.
    fn msm<C: Curve>(&self, points: &[C::Affine], scalars: &[Scalar]) -> Result<C> {
        let gpu = &self.memory.gpu;
        let mut bytes = vec![0; points.len() * C::Affine::BYTES];
        points.iter().zip(bytes.chunks_mut(C::Affine::BYTES)).for_each(|(point, out)| point.encode(out));
        let sizes = Sizes::new(1, bytes.len() / Query::H.point_bytes(), gpu.multiprocessors);
        let mut work = Workspace::new(gpu, sizes)?;
        if let Some(index) = msm::decode::<C>(gpu, &mut work.streamed, &bytes)? {
            return Err(ProverError::Device {
                message: format!("the GPU rejects point {index}"),
                fatal: false,
            });
        }
        let (ones, wide): (Vec<_>, Vec<_>) =
            (0..points.len() as u32).partition(|&i| scalars[i as usize] == Scalar::ONE);
        let exponents: Vec<_> = wide.iter().map(|&i| scalars[i as usize].to_bytes_le()).collect();
        let bits: C = msm::sum(gpu, &mut work, None, &ones, None)?;
        Ok(bits + msm::sum::<C>(gpu, &mut work, None, &wide, Some(&exponents))?)
    }
}

impl Primitives for EcGpuBackend {
    fn rows(&mut self, pce: &Pce, witness: &Witness, matrix: Matrix) -> Result<Vec<Scalar>> {
        CpuBackend::new().rows(pce, witness, matrix)
    }

    fn ntt(&mut self, transform: Transform, input: &[Scalar]) -> Result<Vec<Scalar>> {
        let gpu = &self.memory.gpu;
        let n = input.len();
        let mut work = Workspace::new(gpu, Sizes::new(n, 1, gpu.multiprocessors))?;
        upload_scalars(gpu, &mut work.vectors[0], 0, input)?;
        let operations = match transform {
            Transform::Interpolate => ntt::interpolate(0, n),
            Transform::EvaluateOnCoset => ntt::evaluate_on_coset(0, n, Scalar::ONE),
            Transform::InterpolateFromCoset => ntt::interpolate_from_coset(0, n, Scalar::ONE),
        };
        operations.into_iter().try_for_each(|operation| operation.run(gpu, &mut work))?;
        let scalar = |bytes| blst_fr { l: bytemuck::pod_read_unaligned(bytes) }.into();
        Ok(gpu.download(&work.vectors[0], n * SCALAR_BYTES)?.chunks(SCALAR_BYTES).map(scalar).collect())
    }

    fn msm_g1(&mut self, points: &[G1Affine], scalars: &[Scalar]) -> Result<G1Projective> {
        self.msm(points, scalars)
    }

    fn msm_g2(&mut self, points: &[G2Affine], scalars: &[Scalar]) -> Result<G2Projective> {
        self.msm(points, scalars)
    }
}
