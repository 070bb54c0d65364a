//! The way to a file: from one gateway to the next, and through proxies on the loopback interface.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use super::{QUICK, Reply, Rig, SIZE};
use crate::Gateways;
use crate::network::Network;

const NOT_FOUND: Reply = Reply::Raw("HTTP/1.1 404 Not Found\r\n\r\n");

fn network(variables: &[(&str, &str)]) -> Network {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
    Network { variables: variables.collect(), ..Network::default() }
}

impl Rig {
    /// Puts the gateways of `others` before this rig's own.
    fn after(mut self, others: &[&Rig]) -> Self {
        let urls: Vec<_> = others.iter().map(|other| &*other.url).chain([&*self.url]).collect();
        self.gateways = Gateways::with_settings(&urls.join(", "), &network(&[]), QUICK).unwrap();
        self
    }

    fn in_environment(mut self, variables: &[(&str, &str)]) -> Self {
        let by_name = self.url.replace("127.0.0.1", "localhost");
        self.gateways = Gateways::with_settings(&by_name, &network(variables), QUICK).unwrap();
        self
    }
}

#[test]
fn the_next_gateway_goes_on_from_the_same_byte_and_is_then_asked_first() {
    let failing = Rig::new(&[Reply::Cut(500), NOT_FOUND]);
    let rig = Rig::new(&[Reply::Honest]).after(&[&failing]);
    assert_eq!(rig.arrives(), [500]);
    assert_eq!(rig.gateways.size(&rig.file).unwrap(), Some(SIZE as u64));
    assert_eq!(Vec::from_iter(failing.offsets.try_iter()), [0, 500]);
}

#[test]
fn a_gateway_with_wrong_contents_gives_way_to_the_next() {
    let lying = Rig::new(&[Reply::Flipped]);
    assert_eq!(Rig::new(&[Reply::Honest]).after(&[&lying]).arrives(), [0]);
}

#[test]
fn when_every_gateway_fails_each_is_named_with_its_cause() {
    let portal = Rig::new(&[Reply::Raw("HTTP/1.1 200 OK\r\n\r\n<html>")]);
    let rig = Rig::new(&[NOT_FOUND]).after(&[&portal]);
    let message = rig.fetch(false).unwrap_err().to_string();
    for (url, cause) in [(&portal.url, "it answered with an HTML page"), (&rig.url, "it answered 404")] {
        let host = url.split('/').nth(2).unwrap();
        assert!(message.contains(&format!("from {host}: {cause}")), "{message}");
    }
}

/// Starts a proxy. `handshake` reads where a client wants to go, which must be a port of this machine.
fn proxy(scheme: &str, handshake: fn(&mut TcpStream) -> String) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{scheme}://{}", listener.local_addr().unwrap());
    let (asked, targets) = channel();
    std::thread::spawn(move || {
        for client in listener.incoming() {
            let mut client = client.unwrap();
            let target = handshake(&mut client);
            let port: u16 = target.rsplit(':').next().unwrap().parse().unwrap();
            asked.send(target).unwrap();
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| io::copy(&mut &client, &mut &server));
                io::copy(&mut &server, &mut &client).unwrap();
                let _ = client.shutdown(Shutdown::Both);
            });
        }
    });
    (url, targets)
}

fn http_connect(client: &mut TcpStream) -> String {
    let lines = BufReader::new(&*client).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    head[0].split(' ').nth(1).unwrap().to_owned()
}

fn socks5(client: &mut TcpStream) -> String {
    const CONNECT_BY_NAME: [u8; 4] = [5, 1, 0, 3];
    let read = |count: u8| {
        let mut bytes = vec![0; count.into()];
        (&*client).read_exact(&mut bytes).unwrap();
        bytes
    };
    let methods = read(2)[1];
    read(methods);
    (&*client).write_all(&[5, 0]).unwrap();
    assert_eq!(read(4), CONNECT_BY_NAME);
    let host = String::from_utf8(read(read(1)[0])).unwrap();
    let port = u16::from_be_bytes(read(2).try_into().unwrap());
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
    format!("{host}:{port}")
}

#[test]
fn a_file_arrives_through_an_http_or_a_socks_proxy_which_resolves_the_name() {
    for (variable, (url, targets)) in [
        ("http_proxy", proxy("http", http_connect)),
        ("HTTP_PROXY", proxy("socks5", socks5)),
        ("ALL_PROXY", proxy("socks5h", socks5)),
    ] {
        assert_eq!(Rig::new(&[Reply::Honest]).in_environment(&[(variable, &url)]).arrives(), [0]);
        assert!(targets.try_recv().unwrap().starts_with("localhost:"), "{url}");
    }
}

#[test]
fn a_proxy_for_another_scheme_or_for_other_hosts_is_not_used() {
    let (url, targets) = proxy("http", http_connect);
    for variables in
        [&[("HTTPS_PROXY", &*url)][..], &[("HTTP_PROXY", &url), ("no_proxy", "a.test, localhost")]]
    {
        Rig::new(&[Reply::Honest]).in_environment(variables).arrives();
    }
    assert!(targets.try_recv().is_err());
}

#[test]
fn the_variable_of_the_scheme_wins_and_one_that_cannot_be_read_is_an_error() {
    let set = network(&[
        ("ALL_PROXY", "socks5://all:1"),
        ("HTTPS_PROXY", ""),
        ("https_proxy", "me:p%40ss@secure:2"),
        ("NO_PROXY", "a.test"),
    ]);
    let secure = set.proxy("https").unwrap().unwrap();
    assert_eq!((secure.host(), secure.port(), secure.password()), ("secure", 2, Some("p@ss")));
    let is_direct = |url: &str| secure.is_no_proxy(&url.parse().unwrap());
    assert_eq!(["https://a.test", "https://b.a.test", "https://ba.test"].map(is_direct), [true, true, false]);
    assert_eq!(set.proxy("http").unwrap().unwrap().host(), "all");

    let message = network(&[("https_proxy", "ftp://me:secret@a")]).proxy("https").unwrap_err().to_string();
    assert!(message.starts_with("https_proxy is not") && !message.contains("secret"), "{message}");
}
