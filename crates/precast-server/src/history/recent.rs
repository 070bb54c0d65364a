//! The records in memory, with a limit for each outcome.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::{Outcome, Record};

/// A record's place in the order of events. This process counts up from 1, and those that it loads are below that.
pub(super) type Serial = i64;

/// Records of one outcome, oldest first.
type Group = VecDeque<(Serial, Arc<Record>)>;

#[derive(Default)]
pub(super) struct Recent {
    /// Refusals that are failures are apart from the others, because clients retry a busy daemon all the time.
    groups: BTreeMap<(Outcome, bool), Group>,
    newest: Serial,
}

impl Recent {
    /// Adds the newest record, and drops the oldest of its group beyond `limit`.
    pub(super) fn push(&mut self, record: Record, limit: usize) -> Serial {
        self.newest += 1;
        let group = self.groups.entry((record.outcome, record.is_failure())).or_default();
        group.push_back((self.newest, Arc::new(record)));
        if group.len() > limit {
            group.pop_front();
        }
        self.newest
    }

    /// Puts the records of earlier processes, oldest first, before those of this one. Call it at most once.
    pub(super) fn prepend(&mut self, records: Vec<Record>, limit: usize) {
        for (age, record) in (0..).zip(records.into_iter().rev()) {
            let group = self.groups.entry((record.outcome, record.is_failure())).or_default();
            if group.len() < limit {
                group.push_front((-age, Arc::new(record)));
            }
        }
    }

    pub(super) fn set_request_file(&mut self, serial: Serial, name: &str) {
        for group in self.groups.values_mut() {
            if let Ok(index) = group.binary_search_by_key(&serial, |&(serial, _)| serial) {
                Arc::make_mut(&mut group[index].1).request_file = name.to_owned();
            }
        }
    }

    /// The records after serial number `after`, up to and including `through`, oldest first.
    pub(super) fn between(&self, after: Serial, through: Serial) -> Vec<Arc<Record>> {
        let mut found = Vec::new();
        for group in self.groups.values() {
            let end_of = |limit| group.partition_point(|&(serial, _)| serial <= limit);
            found.extend(group.range(end_of(after)..end_of(through)));
        }
        found.sort_by_key(|&(serial, _)| serial);
        found.into_iter().map(|(_, record)| record.clone()).collect()
    }

    pub(super) fn newest(&self) -> Serial {
        self.newest
    }

    pub(super) fn len(&self) -> usize {
        self.groups.values().map(VecDeque::len).sum()
    }
}
