//! Restarts on an inherited socket, amid sealing, stalled uploads, a blocked log and SIGHUP.
//! `PRECAST_FUZZ_SEED` gives the events another order and other moments.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use precast_filecoin::{Kind, Request};
use rand::seq::SliceRandom;
use rand::{Rng as _, SeedableRng};
use tokio::task::JoinHandle;
use tonic::Code;

use super::crowds::{MIB, Upload};
use super::mutate::Rng;
use super::process::{Process, serve_if_started_for_that};
use super::rig::{
    Caller, Mode, PARAMS, assert_proved, channel, parameters_with_porep, request, run_with_limit, setting,
    until, window,
};
use crate::Address;
use crate::protocol::pb::await_proof_response::Status as Outcome;

const SETTINGS: &str = "srs.allow_unofficial_params = true\nmemory.total_budget = '4GiB'";

/// A socket that outlives its daemons, as systemd's does.
fn socket() -> (TcpListener, Address) {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().into();
    (socket, address)
}

/// A client that asks for one PoSt after another, and tries each only once.
struct Posts {
    proved: Arc<AtomicUsize>,
    enough: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

impl Posts {
    fn start(address: Address, post: Request, mut rng: Rng) -> Self {
        let proved = Arc::<AtomicUsize>::default();
        let enough = Arc::<AtomicBool>::default();
        let count = proved.clone();
        let stop = enough.clone();
        let task = tokio::spawn(async move {
            while !stop.load(Ordering::Relaxed) {
                // Go's gRPC moves to a new connection when it is told to go away. tonic's client does not.
                let answer = Caller::connect(&address).await.prove(post.clone()).await;
                assert_proved(&post, &answer.expect("a PoSt was lost"));
                count.fetch_add(1, Ordering::Relaxed);
                tokio::time::sleep(Duration::from_millis(rng.gen_range(0..600))).await;
            }
        });
        Self { proved, enough, task }
    }

    async fn until_one_more(&self) {
        let before = self.proved.load(Ordering::Relaxed);
        until("another PoSt was proved", async || {
            assert!(!self.task.is_finished(), "a PoSt was lost");
            self.proved.load(Ordering::Relaxed) > before
        })
        .await;
    }

    async fn finish(self) {
        self.until_one_more().await;
        self.enough.store(true, Ordering::Relaxed);
        self.task.await.unwrap();
    }
}

#[derive(Clone, Copy)]
enum Event {
    Hangup,
    Stall(Kind),
    Terminate,
}

#[test]
fn no_post_is_lost() {
    serve_if_started_for_that();
    let seed = setting("PRECAST_FUZZ_SEED").unwrap_or(0);
    println!("seed {seed}");
    run_with_limit(Duration::from_secs(600), mix(Rng::seed_from_u64(seed)));
}

async fn mix(mut rng: Rng) {
    let params = parameters_with_porep();
    let [sealing @ .., late_sealing] = [1, 2, 3].map(|seed| request("porep-2k", seed));
    let (socket, address) = socket();
    let start = || Process::activate("tests::mixed::no_post_is_lost", params.path(), SETTINGS, &socket);
    let clients = [window(1), request("winning-2k", 1)]
        .map(|post| Posts::start(address.clone(), post, Rng::seed_from_u64(rng.r#gen())));

    let mut daemon = start();
    let mut caller = Caller::connect(&address).await;
    let sealing = sealing.map(|porep| tokio::spawn(caller.clone().prove(porep)));
    until("it had the sealing jobs", async || {
        let queue = &caller.status().await.queues[Kind::PoRep as usize];
        queue.pending + queue.in_progress == 2 && queue.in_progress > 0
    })
    .await;

    let stalls = [Kind::PoRep, Kind::WindowPost, Kind::WinningPost].map(Event::Stall);
    let mut events = [&stalls[..], &[Event::Hangup, Event::Hangup, Event::Terminate]].concat();
    events.shuffle(&mut rng);
    let bad_link = channel(&address).await;
    let mut stalled = Vec::new();
    for event in events {
        match event {
            Event::Hangup => daemon.signal("HUP"),
            Event::Terminate => daemon.signal("TERM"),
            Event::Stall(kind) => {
                stalled.extend(
                    (0..8).map(|_| Upload::stalled(bad_link.clone(), kind, rng.gen_range(0..3 * MIB))),
                );
            }
        }
        clients.choose(&mut rng).unwrap().until_one_more().await;
    }

    until("it drained", async || caller.status().await.state == "draining").await;
    let held = tokio::spawn(caller.clone().prove(late_sealing));
    for client in &clients {
        client.until_one_more().await;
    }
    assert!(!held.is_finished() && !sealing.iter().any(JoinHandle::is_finished));

    // The scripted device never finishes a PoRep, so its callers give up.
    sealing.iter().for_each(JoinHandle::abort);
    assert_eq!(held.await.unwrap().unwrap_err().code(), Code::Unavailable);
    assert_eq!(daemon.exit_status().await, Some(0));

    let _next = start();
    for client in clients {
        client.finish().await;
    }
}

#[test]
fn a_failed_daemon_answers_and_exits_and_the_next_takes_the_second_try() {
    serve_if_started_for_that();
    run_with_limit(Duration::from_secs(300), async {
        let test = "tests::mixed::a_failed_daemon_answers_and_exits_and_the_next_takes_the_second_try";
        let (socket, address) = socket();
        let mut daemon = Process::activate(test, PARAMS.path(), SETTINGS, &socket);
        daemon.tell(Mode::Die);
        let caller = Caller::connect(&address).await;
        assert_eq!(caller.prove(window(1)).await.unwrap().status(), Outcome::Failed);
        assert_eq!(daemon.exit_status().await, Some(1));

        let second_try = tokio::spawn(Caller::connect(&address).await.prove(window(1)));
        let _next = Process::activate(test, PARAMS.path(), SETTINGS, &socket);
        assert_proved(&window(1), &second_try.await.unwrap().unwrap());
    });
}

#[test]
fn a_second_signal_ends_a_drain_although_the_log_is_blocked() {
    serve_if_started_for_that();
    run_with_limit(Duration::from_secs(300), async {
        let test = "tests::mixed::a_second_signal_ends_a_drain_although_the_log_is_blocked";
        let (socket, address) = socket();
        let mut daemon = Process::activate(test, PARAMS.path(), SETTINGS, &socket);
        daemon.tell(Mode::Stall);
        let mut caller = Caller::connect(&address).await;
        caller.submit(window(1)).await.unwrap();
        daemon.signal("TERM");
        until("it drained", async || caller.status().await.state == "draining").await;
        daemon.signal("TERM");
        assert_eq!(daemon.exit_status().await, Some(1));
    });
}
