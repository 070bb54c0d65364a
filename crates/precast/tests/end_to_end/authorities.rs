//! Whom `precast params fetch` trusts over HTTPS.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::rig::Rig;

#[test]
fn a_gateway_is_trusted_only_if_the_system_trusts_its_authority() {
    let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    #[expect(deprecated, reason = "it is the provider that the command uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let key = ours.signing_key.serialize_der().try_into().unwrap();
    let config = config.with_no_client_auth().with_single_cert(vec![ours.cert.der().clone()], key).unwrap();
    let config = Arc::new(config);
    let gateway = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/ipfs/", gateway.local_addr().unwrap());
    std::thread::spawn(move || {
        for client in gateway.incoming() {
            let mut stream =
                StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), client.unwrap());
            BufReader::new(&mut stream).lines().map_while(Result::ok).find(String::is_empty);
            // A client that does not trust the certificate has hung up.
            let _ = stream.write_all(b"HTTP/1.1 410 Gone\r\nContent-Length: 0\r\n\r\n");
        }
    });

    let rig = Rig::new();
    for (root, cause) in [(ours.cert, "it answered 410 Gone"), (other.cert, "its certificate is not trusted")]
    {
        rig.write("roots.pem", root.pem());
        let mut fetch = rig.command("params fetch wpost-2k");
        fetch.env("IPFS_GATEWAY", &url).env("NO_PROXY", "127.0.0.1").env("SSL_CERT_FILE", "roots.pem");
        let said = String::from_utf8(fetch.output().unwrap().stderr).unwrap();
        assert!(said.starts_with("error: ") && said.contains(cause), "{said}");
    }
}
