//! WindowPoSt and WinningPoSt: the miner sends challenges and waits, and its storage has the vanilla proofs.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use precast_filecoin::{CircuitId, Kind, Request};
use serde_json::{Value, json};

use crate::miner::MinerError;
use crate::waiting::{Verdict, Wanted, prove, retry};
use crate::wire::{self, Call, SectorChallenge, SectorId};
use crate::worker::Shared;

/// As many as the stock worker reads at once.
const READS_AT_ONCE: usize = 32;
const ABANDONED: &str = "the call was given up";

pub(crate) fn window(shared: &Shared, call: Call, wanted: Wanted<'_>) -> Result<Value, String> {
    let (proof_type, miner, sectors, partition, randomness): (_, _, _, u32, String) = call.params()?;
    let post = Post { shared, wanted, proof_type, miner, sectors };
    let mut request = post.request(Kind::WindowPost, partition, &randomness)?;
    let mut skipped = BTreeSet::new();
    for (sector, read) in post.sectors.iter().zip(post.read_all()?) {
        let number = sector.sector_number;
        request.vanilla_proofs.push(read.unwrap_or_else(|reason| {
            tracing::warn!(sector = number, ?reason, "skipping a sector that cannot be read");
            skipped.insert(number);
            empty_vanilla_proof(number)
        }));
    }
    if skipped.len() < post.sectors.len() {
        match post.prove(&request)? {
            Verdict::Proof(proof) if skipped.is_empty() => {
                return Ok(json!({"PoStProofs": post.answer(&proof), "Skipped": null}));
            }
            Verdict::Proof(_) => {}
            Verdict::BadInput { message, bad_sectors } if bad_sectors.is_empty() && skipped.is_empty() => {
                return Err(message);
            }
            Verdict::BadInput { message, bad_sectors } => {
                tracing::warn!(reason = ?message, "skipping sectors");
                skipped.extend(bad_sectors);
            }
        }
    }
    // This is a success: with an error the miner would lose the list, and not prove again without them.
    let skipped: Vec<_> = skipped.into_iter().map(|number| SectorId { miner, number }).collect();
    Ok(json!({"PoStProofs": {"PoStProof": 0, "ProofBytes": null}, "Skipped": skipped}))
}

pub(crate) fn winning(shared: &Shared, call: Call, wanted: Wanted<'_>) -> Result<Value, String> {
    let (proof_type, miner, sectors, randomness): (_, _, _, String) = call.params()?;
    let post = Post { shared, wanted, proof_type, miner, sectors };
    let mut request = post.request(Kind::WinningPost, 0, &randomness)?;
    for (sector, read) in post.sectors.iter().zip(post.read_all()?) {
        let unreadable = |reason| format!("cannot read sector {}: {reason}", sector.sector_number);
        request.vanilla_proofs.push(read.map_err(unreadable)?);
    }
    match post.prove(&request)? {
        Verdict::Proof(proof) => Ok(json!([post.answer(&proof)])),
        Verdict::BadInput { message, .. } => Err(message),
    }
}

/// What stands in for a sector that cannot be read: its number, a zero `comm_r` and no openings.
///
/// The daemon then proves nothing, but checks every other sector in its right place, on which the older proofs'
/// challenges depend. So the miner learns of all bad sectors at once.
fn empty_vanilla_proof(sector: u64) -> Vec<u8> {
    [&sector.to_le_bytes()[..], &[0; 32], &0u64.to_le_bytes()].concat()
}

/// One sector's vanilla proof, or why there is none.
type Read = Result<Vec<u8>, String>;

struct Post<'a> {
    shared: &'a Shared,
    wanted: Wanted<'a>,
    proof_type: u64,
    miner: u64,
    sectors: Vec<SectorChallenge>,
}

impl Post<'_> {
    /// The request without its vanilla proofs. A fault of the call itself is found here, and blames no sector.
    fn request(&self, kind: Kind, partition_index: u32, randomness: &str) -> Result<Request, String> {
        let circuit = CircuitId::from_registered(kind, self.proof_type).map_err(|error| error.to_string())?;
        if self.sectors.is_empty() {
            return Err(format!("the {} has no sectors", kind.title()));
        }
        Ok(Request {
            request_id: format!("{kind}-{}-{partition_index}", self.miner),
            proof_kind: Some(kind),
            sector_size: circuit.size().bytes(),
            registered_proof: self.proof_type,
            miner_id: self.miner,
            randomness: wire::decode("the randomness", randomness)?,
            partition_index,
            ..Request::default()
        })
    }

    fn prove(&self, request: &Request) -> Result<Verdict, String> {
        let pause = self.shared.config.short_pause();
        let verdict = prove(&self.shared.daemon, request, pause, self.wanted).ok_or(ABANDONED)?;
        if let Verdict::Proof(_) = verdict {
            tracing::info!(request = %request.request_id, sectors = self.sectors.len(), "proved");
        }
        Ok(verdict)
    }

    /// Lotus's `PoStProof`.
    fn answer(&self, proof: &[u8]) -> Value {
        json!({"PoStProof": self.proof_type, "ProofBytes": wire::encode(proof)})
    }

    /// Reads every sector, and gives the results in the order of the sectors.
    fn read_all(&self) -> Result<Vec<Read>, String> {
        let reads: Vec<OnceLock<Read>> = self.sectors.iter().map(|_| OnceLock::new()).collect();
        let next = AtomicUsize::new(0);
        let reader = || {
            while (self.wanted)() {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(read) = self.sectors.get(index).and_then(|sector| self.read(sector)) else { break };
                reads[index].get_or_init(|| read);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..READS_AT_ONCE.min(self.sectors.len()) {
                scope.spawn(reader);
            }
        });
        reads.into_iter().map(|read| read.into_inner().ok_or_else(|| ABANDONED.into())).collect()
    }

    /// Tries each storage that has the sector. `None` if the proof is no longer wanted.
    fn read(&self, sector: &SectorChallenge) -> Option<Read> {
        let Shared { miner, config, .. } = self.shared;
        let id = SectorId { miner: self.miner, number: sector.sector_number };
        // A miner that does not answer says nothing about the sector, which must not lose its power for that.
        let find = || match miner.find_sector(id, sector.update) {
            Err(MinerError::Refused(reason)) => Ok(Err(reason)),
            found => found.map(Ok),
        };
        let urls = match retry("ask the miner for a sector", config.short_pause(), self.wanted, find)? {
            Ok(urls) => urls,
            Err(reason) => return Some(Err(reason)),
        };
        let mut reason = "no storage has it".to_owned();
        for url in urls {
            let read = miner.vanilla_proof(&url, self.miner, self.proof_type, sector, config.read_timeout);
            match read.and_then(|proof| check_identity(proof, sector)) {
                Ok(proof) => return Some(Ok(proof)),
                Err(why) => reason = format!("{url}: {why}"),
            }
        }
        Some(Err(reason))
    }
}

/// A vanilla proof begins with its sector's number and `comm_r`. The daemon believes both; the chain does not.
fn check_identity(proof: Vec<u8>, sector: &SectorChallenge) -> Read {
    let expected = [&sector.sector_number.to_le_bytes()[..], &sector.sealed_cid.comm_r()?].concat();
    if !proof.starts_with(&expected) {
        return Err("the vanilla proof is not of this sector's number and SealedCID".into());
    }
    Ok(proof)
}
