//! The engine on Filecoin's smallest circuit, with a real parameter folder.

use std::sync::Arc;

use precast_filecoin::{CircuitId, Kind, ParamsDir, ParamsError, SectorSize, Statement, sample};
use precast_groth16::{CpuBackend, CpuFixedBase};

use super::assert_error;
use crate::{Config, Engine, SubmitOptions};

#[test]
fn window_post_gives_the_same_proof_with_a_cached_pce_and_with_none() {
    let folder = tempfile::tempdir().unwrap();
    let params = ParamsDir::new(folder.path().join("params"));
    let start = |use_pce| {
        let cache_dir = Some(folder.path().join("cache"));
        let config = Config { use_pce, cache_dir, blinding_seed: Some(1), ..Config::default() };
        Engine::start(config, params.clone(), vec![Box::new(CpuBackend::new())]).unwrap()
    };
    let circuit = CircuitId::new(Kind::WindowPost, SectorSize::KiB2);
    let request = sample(circuit, 1).unwrap();
    let engine = start(true);
    assert_error!(engine.submit(request.clone()).unwrap_err(), Parameters, "precast params fetch wpost-2k");
    assert!(engine.submit_detailed(request.clone()).unwrap_err().cause.unwrap().is::<ParamsError>());

    params.generate(circuit, &circuit.record().unwrap(), Arc::new(CpuFixedBase::new()), &|_, _| ()).unwrap();
    assert!(engine.preload(circuit).unwrap().pce.unwrap().recorded);
    assert!(engine.evict(circuit).unwrap().is_some());
    assert!(!engine.preload(circuit).unwrap().pce.unwrap().recorded);

    let prove = |engine: &Engine| engine.submit(request.clone()).unwrap().wait().result.clone();
    let proof = prove(&engine).unwrap();
    let verifier = params.verifier(circuit).unwrap();
    assert!(Statement::new(&request).unwrap().verify(&verifier, 0, proof[..].try_into().unwrap()));
    let options = SubmitOptions { request_id: Some("typed".into()), ..SubmitOptions::default() };
    let typed = engine.submit_statement(Statement::parse(&request).unwrap(), options);
    let answer = typed.unwrap().wait();
    assert_eq!((&*answer.job_id, answer.result.as_ref()), ("typed", Ok(&proof)));
    let reference = start(false);
    assert_eq!(prove(&reference), Ok(proof));
    assert!(reference.preload(circuit).unwrap().pce.is_none());

    let path = params.params_path(circuit);
    std::fs::File::options().write(true).open(&path).unwrap().set_len(1 << 20).unwrap();
    assert_error!(prove(&start(true)).unwrap_err(), Parameters, path.to_str().unwrap());
}

#[test]
fn a_refusal_lists_every_bad_sector() {
    let folder = tempfile::tempdir().unwrap();
    let backend = Box::new(CpuBackend::new());
    let engine = Engine::start(Config::default(), ParamsDir::new(folder.path()), vec![backend]).unwrap();
    let mut request = sample(CircuitId::new(Kind::WindowPost, SectorSize::KiB2), 1).unwrap();
    let mut sectors = Vec::new();
    for proof in &mut request.vanilla_proofs {
        // A vanilla proof starts with its sector's number and its CommR.
        sectors.push(u64::from_le_bytes(*proof.first_chunk().unwrap()));
        proof[8] ^= 1;
    }
    sectors.sort_unstable();
    let refusal = engine.submit_detailed(request).unwrap_err();
    assert_error!(refusal.error, BadInput, &sectors[1].to_string());
    assert_eq!(refusal.bad_request.unwrap().bad_sectors(), sectors);
}
