//! Parameters from bellperson's generator, through the whole engine.

use std::fs::File;
use std::io::BufWriter;

use precast_engine::{Config, Engine};
use precast_filecoin::ParamsDir;
use precast_filecoin::stock::{Sector, window_post};
use precast_groth16::CpuBackend;
use precast_tests::{stock_parameters, stock_proof};

#[test]
fn bellpersons_parameters_give_bellpersons_proof() {
    let request = window_post(10, &[&Sector::seal(5, 1).unwrap()], 0, 1).unwrap();
    let (circuit, folder) = (request.circuit().unwrap(), tempfile::tempdir().unwrap());
    let params = ParamsDir::new(folder.path()).allow_unofficial(true);
    let generated = stock_parameters(&request);
    generated.write(BufWriter::new(File::create(params.params_path(circuit)).unwrap())).unwrap();
    generated.vk.write(File::create(params.vk_path(circuit)).unwrap()).unwrap();
    let expected = stock_proof(&request, &params.params_path(circuit), 4);

    let mut config = Config::default();
    config.blinding_seed = Some(4);
    let engine = Engine::start(config, params, vec![Box::new(CpuBackend::new())]).unwrap();
    assert_eq!(engine.submit(request).unwrap().wait().result, Ok(expected));
}
