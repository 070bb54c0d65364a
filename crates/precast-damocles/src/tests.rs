//! A processor on real pipes and sealed sectors, with a script in place of the daemon.

use std::fs;
use std::io::{BufRead, BufReader, PipeWriter, Write, pipe};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Barrier, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use precast_filecoin::stock::{MINER_ID, Sector};
use precast_filecoin::{Request, Statement, prover_id};
use precast_server::ProveError;
use serde_json::{Value, json};

use crate::tasks::Worker;
use crate::{ProofForm, Stage, lines};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

/// Damocles's end of the pipes.
struct Parent {
    input: PipeWriter,
    lines: Receiver<String>,
    processor: JoinHandle<()>,
}

impl Parent {
    fn start(
        stage: Stage,
        ni_porep: ProofForm,
        prove: impl Fn(&Request) -> Result<Vec<u8>, ProveError> + Send + Sync + 'static,
    ) -> Self {
        let (tasks, input) = pipe().unwrap();
        let (answers, output) = pipe().unwrap();
        let worker = Worker { stage, ni_porep, prove: Box::new(prove) };
        let processor = thread::spawn(move || lines::serve(worker, BufReader::new(tasks), output).unwrap());
        let (sender, lines) = channel();
        thread::spawn(move || {
            BufReader::new(answers).lines().try_for_each(|line| sender.send(line.unwrap()))
        });
        assert_eq!(lines.recv_timeout(ANSWER_TIMEOUT).unwrap(), format!("{stage} processor ready"));
        Self { input, lines, processor }
    }

    fn send(&mut self, id: u64, task: &Value) {
        writeln!(self.input, "{}", json!({"id": id, "task": task})).unwrap();
    }

    fn receive(&self) -> Value {
        serde_json::from_str(&self.lines.recv_timeout(ANSWER_TIMEOUT).unwrap()).unwrap()
    }

    #[track_caller]
    fn output_of(&mut self, task: &Value) -> Value {
        self.send(1, task);
        let answer = self.receive();
        assert_eq!((&answer["id"], &answer["err_msg"]), (&json!(1), &Value::Null));
        answer["output"].clone()
    }

    #[track_caller]
    fn assert_fails(&mut self, task: &Value, cause: &str) {
        self.send(1, task);
        let answer = self.receive();
        assert!(
            answer["output"].is_null() && answer["err_msg"].as_str().unwrap().contains(cause),
            "{answer}"
        );
    }
}

/// Checks a request as the daemon does.
fn checked(request: &Request) -> Result<Statement, ProveError> {
    Statement::new(request).map_err(|error| ProveError::BadInput {
        message: error.to_string(),
        bad_sectors: error.bad_sectors().to_vec(),
    })
}

fn snap_task(request: &Request) -> Value {
    json!({
        "registered_proof": "StackedDrg2KiBV1",
        "vannilla_proofs": request.vanilla_proofs,
        "comm_r_old": request.comm_r_old,
        "comm_r_new": request.comm_r_new,
        "comm_d_new": request.comm_d_new,
    })
}

fn post_task(proof_type: &str, sectors: &[&Sector]) -> Value {
    let replica = |sector: &&Sector| {
        json!({
            "sector_id": sector.number(),
            "comm_r": sector.comm_r(),
            "cache_dir": sector.cache_dir(),
            "sealed_file": sector.replica_path(),
        })
    };
    let replicas: Vec<_> = sectors.iter().map(replica).collect();
    json!({"miner_id": MINER_ID, "proof_type": proof_type, "replicas": replicas, "seed": vec![1; 32]})
}

#[test]
fn a_line_that_cannot_be_parsed_is_answered_wherever_its_id_can_be_read() {
    let mut parent = Parent::start(Stage::C2, ProofForm::Aggregate, |_| unreachable!());
    parent.input.write_all(b"\n<html>\n{\"id\":\"x\"}\n{\"task\":{\"id\":9}}\n").unwrap();
    for (id, line) in (1..).zip([
        &br#"{"id":1,"task":{"c1out":{"#[..],
        br#"{"task":{"id":9},"id":2}"#,
        br#"{"id":3}"#,
        b"{\"id\":4,\"task\":\"\xff\"}\r",
    ]) {
        parent.input.write_all(&[line, b"\n"].concat()).unwrap();
        let answer = parent.receive();
        assert_eq!((&answer["id"], &answer["output"]), (&json!(id), &Value::Null));
        assert!(answer["err_msg"].as_str().unwrap().starts_with("the task cannot be read"), "{answer}");
    }
    drop(parent.input);
    assert_eq!(parent.lines.iter().count(), 0, "nothing else reaches the output");
}

#[test]
fn tasks_overtake_each_other_and_none_outlasts_the_input() {
    let request = Sector::seal(5, 1).unwrap().update(1).unwrap();
    let (_never, stuck) = channel::<()>();
    let stuck = Mutex::new(stuck);
    let mut parent = Parent::start(Stage::SnapProve, ProofForm::Aggregate, move |request| {
        match request.vanilla_proofs.len() {
            0 => Err(ProveError::Failed(stuck.lock().unwrap().recv().unwrap_err().to_string())),
            1 => checked(request).map(|_| vec![4, 2]),
            _ => panic!("a planted defect"),
        }
    });
    let with_proofs = |count| snap_task(&Request { vanilla_proofs: vec![vec![]; count], ..request.clone() });
    parent.send(7, &with_proofs(0));
    assert_eq!(parent.output_of(&snap_task(&request)), json!([4, 2]));
    parent.assert_fails(&with_proofs(1), "vanilla proof 0 is truncated");
    parent.assert_fails(&with_proofs(2), "the processor panicked");
    drop(parent.input);
    parent.processor.join().unwrap();
}

#[test]
fn c2_asks_for_the_chosen_form_of_a_non_interactive_porep() {
    for (registered_proof, form, partitions, is_aggregated) in
        [(5, ProofForm::Aggregate, 1, 0), (15, ProofForm::Aggregate, 13, 1), (15, ProofForm::Raw, 13, 0)]
    {
        let request = Sector::seal(registered_proof, 3).unwrap().porep(1).unwrap();
        let file: Value = serde_json::from_slice(&request.vanilla_proof).unwrap();
        let c1out = BASE64_STANDARD.decode(file["Phase1Out"].as_str().unwrap()).unwrap();
        let c1out: Value = serde_json::from_slice(&c1out).unwrap();
        let mut task =
            json!({"c1out": c1out, "prover_id": prover_id(MINER_ID), "sector_id": 3, "miner_id": MINER_ID});
        let mut parent = Parent::start(Stage::C2, form, |request| {
            checked(request)
                .map(|statement| vec![statement.partitions() as u8, statement.is_aggregated().into()])
        });
        assert_eq!(parent.output_of(&task), json!({"proof": [partitions, is_aggregated]}));
        task["sector_id"] = json!(4);
        parent.assert_fails(&task, "not sealed by miner 1000 as sector 4");
        task["miner_id"] = json!(1001);
        parent.assert_fails(&task, "prover_id is not that of miner 1001");
    }
}

#[test]
fn a_window_post_is_sorted_and_its_partitions_are_proved_side_by_side() {
    let [a, b, c] = &[1, 2, 3].map(|number| Sector::seal(5, number).unwrap());
    let both_partitions = Barrier::new(2);
    let mut parent = Parent::start(Stage::WindowPost, ProofForm::Aggregate, move |request| {
        both_partitions.wait();
        // A vanilla proof starts with its sector's number.
        checked(request).map(|_| request.vanilla_proofs.iter().map(|proof| proof[0]).collect())
    });
    let task = post_task("StackedDrgWindow2KiBV1", &[c, a, b, a]);
    assert_eq!(parent.output_of(&task), json!({"proofs": [BASE64_STANDARD.encode([1, 2, 3])], "faults": []}));

    let mut refusing = Parent::start(Stage::WindowPost, ProofForm::Aggregate, |request| {
        Err(ProveError::BadInput {
            message: "bad".into(),
            bad_sectors: vec![request.vanilla_proofs[0][0].into()],
        })
    });
    assert_eq!(refusing.output_of(&task), json!({"proofs": [], "faults": [1, 3]}));

    fs::write(a.replica_path(), [1; 2048]).unwrap();
    fs::remove_file(c.replica_path()).unwrap();
    assert_eq!(parent.output_of(&task), json!({"proofs": [], "faults": [1, 3]}));
    parent.assert_fails(&post_task("StackedDrgWinning2KiBV1", &[b]), "is not a WindowPoSt proof");
    parent.assert_fails(&post_task("StackedDrgWindow2KiBV1", &[]), "there are no sectors");
}

#[test]
fn a_winning_post_has_no_list_for_its_faulty_sector() {
    let sector = Sector::seal(5, 6).unwrap();
    let mut parent =
        Parent::start(Stage::WinningPost, ProofForm::Aggregate, |request| checked(request).map(|_| vec![7]));
    let task = post_task("StackedDrgWinning2KiBV1", &[&sector]);
    assert_eq!(parent.output_of(&task), json!({"proofs": ["Bw=="]}));
    fs::write(sector.replica_path(), [1; 100]).unwrap();
    parent.assert_fails(&task, "sector 6: ");
}
