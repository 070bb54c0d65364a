//! Finds jobs by id and by contents, and keeps finished ones for a while.

use std::collections::{HashMap, VecDeque};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use blake2b_simd::blake2bp;
use precast_filecoin::{CircuitId, Request};

use crate::Config;
use crate::job::Ticket;
use crate::scheduler::JobNo;

/// A collision-resistant digest of a request, so that its payload need not be kept to compare others with.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint([u8; 64]);

impl Fingerprint {
    /// One that equals no other.
    pub(super) fn unique() -> Self {
        Self(std::array::from_fn(|_| rand::random()))
    }

    pub(super) fn of(request: &Request) -> Self {
        struct Digest(blake2bp::State);
        impl Hasher for Digest {
            fn write(&mut self, bytes: &[u8]) {
                self.0.update(bytes);
            }
            fn finish(&self) -> u64 {
                u64::from_le_bytes(std::array::from_fn(|i| self.0.finalize().as_bytes()[i]))
            }
        }
        // `Hash` writes every length before its list, so different requests give different streams.
        let mut digest = Digest(blake2bp::State::new());
        request.hash(&mut digest);
        Self(*digest.0.finalize().as_array())
    }
}

pub(super) struct Registry {
    keep_for: Duration,
    keep: usize,
    by_id: HashMap<String, Arc<Ticket>>,
    unanswered: HashMap<Fingerprint, JobNo>,
    /// Ids with the time of their answer, oldest first.
    finished: VecDeque<(Duration, String)>,
}

impl Registry {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            keep_for: config.keep_results_for,
            keep: config.keep_results,
            by_id: HashMap::new(),
            unanswered: HashMap::new(),
            finished: VecDeque::new(),
        }
    }

    /// A ticket under the wanted id, or under one made from it if that is empty or taken.
    pub(super) fn ticket(&mut self, no: JobNo, wanted: &str, circuit: CircuitId, now: Duration) -> Ticket {
        self.expire(now);
        let mut id = if wanted.is_empty() { format!("job-{no}") } else { wanted.to_owned() };
        while self.by_id.contains_key(&id) {
            id = format!("{id}-{no}");
        }
        Ticket::new(no, id, circuit)
    }

    pub(super) fn insert(&mut self, fingerprint: Fingerprint, ticket: Arc<Ticket>) {
        self.unanswered.insert(fingerprint, ticket.no);
        self.by_id.insert(ticket.id.clone(), ticket);
    }

    /// The unanswered job with these contents.
    pub(super) fn twin(&self, fingerprint: &Fingerprint) -> Option<JobNo> {
        self.unanswered.get(fingerprint).copied()
    }

    pub(super) fn find(&mut self, id: &str, now: Duration) -> Option<Arc<Ticket>> {
        self.expire(now);
        self.by_id.get(id).cloned()
    }

    pub(super) fn finish(&mut self, fingerprint: &Fingerprint, id: &str, now: Duration) {
        self.unanswered.remove(fingerprint);
        self.finished.push_back((now, id.to_owned()));
        self.expire(now);
    }

    /// Removes an unanswered job without a trace.
    pub(super) fn forget(&mut self, fingerprint: &Fingerprint, id: &str) {
        self.unanswered.remove(fingerprint);
        self.by_id.remove(id);
    }

    fn expire(&mut self, now: Duration) {
        while let Some((time, id)) = self.finished.front()
            && (self.finished.len() > self.keep || now.saturating_sub(*time) >= self.keep_for)
        {
            self.by_id.remove(id);
            self.finished.pop_front();
        }
    }
}
