use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::rig::{Mode, Rig, proves, window};
use crate::{Client, Config, Server, Tls};

/// Writes a new authority, and returns the files of two ends that it vouches for and that trust it.
fn authority(folder: &Path, name: &str) -> [Tls; 2] {
    let write = |file: &str, pem: String| {
        let path = folder.join(format!("{name}-{file}"));
        std::fs::write(&path, pem).unwrap();
        Some(path)
    };
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    ["daemon", "client"].map(|end| {
        let key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &issuer).unwrap();
        Tls {
            cert: write(&format!("{end}.pem"), cert.pem()),
            key: write(&format!("{end}.key"), key.serialize_pem()),
            ca: write("ca.pem", issuer.pem()),
        }
    })
}

fn gets_in(rig: &Rig, tls: &Tls) -> bool {
    Client::connect(&rig.address, tls).and_then(|mut client| client.status()).is_ok()
}

#[test]
fn only_a_client_with_a_certificate_from_the_authority_gets_in() {
    let folder = tempfile::tempdir().unwrap();
    let ([daemon, client], [_, stranger]) =
        (authority(folder.path(), "ours"), authority(folder.path(), "other"));
    let rig = Rig::with(Mode::Work, |config| config.tls = daemon);
    assert!(!gets_in(&rig, &Tls::default()));
    assert!(!gets_in(&rig, &Tls { ca: client.ca.clone(), ..Tls::default() }));
    assert!(!gets_in(&rig, &Tls { ca: client.ca.clone(), ..stranger.clone() }));
    assert!(!gets_in(&rig, &Tls { ca: stranger.ca, ..client.clone() }));
    let proved = Client::connect(&rig.address, &client).unwrap().prove(window(1)).unwrap();
    assert!(proves(&window(1), &proved.proof));
}

#[test]
fn without_an_authority_any_client_that_speaks_tls_gets_in() {
    let folder = tempfile::tempdir().unwrap();
    let [daemon, client] = authority(folder.path(), "ours");
    let rig = Rig::with(Mode::Work, |config| config.tls = Tls { ca: None, ..daemon });
    assert!(gets_in(&rig, &Tls { ca: client.ca, ..Tls::default() }));
    assert!(!gets_in(&rig, &Tls::default()));
}

#[test]
fn an_unusable_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let [daemon, client] = authority(folder.path(), "ours");
    for (tls, cause) in [
        (Tls { ca: Some(folder.path().join("absent")), ..daemon.clone() }, "absent: No such file"),
        (Tls { key: daemon.cert.clone(), ..daemon.clone() }, "daemon.pem holds no private key"),
        (Tls { key: client.key, ..daemon.clone() }, "client.key"),
        (Tls { ca: daemon.ca, ..Tls::default() }, "needs both"),
    ] {
        let config = Config { tls, listen: "127.0.0.1:0".parse().unwrap(), ..Config::default() };
        let error = Server::bind(&config).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
