//! The launch summary: what became of every launch under one tool. It is stored as the account.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use crossbeam_utils::CachePadded;
use gpuinst_results::{Account, Reason as Stored, record};
use parking_lot::Mutex;

use super::status::{Coverage, Failure};
use crate::reason::{Filter, Reason};

/// Launches by reason and kernel.
#[derive(Default)]
pub struct Tally(Mutex<BTreeMap<String, BTreeMap<Option<String>, u64>>>);

impl Tally {
    /// True if this is the first launch for this reason and kernel.
    pub fn add(&self, reason: impl Display, kernel: Option<&str>) -> bool {
        let mut reasons = self.0.lock();
        let count =
            reasons.entry(reason.to_string()).or_default().entry(kernel.map(String::from)).or_default();
        *count += 1;
        *count == 1
    }

    fn total(&self) -> u64 {
        self.0.lock().values().flat_map(BTreeMap::values).sum()
    }

    fn reasons(&self) -> Vec<Stored> {
        let reasons = self.0.lock();
        let each =
            reasons.iter().flat_map(|(reason, kernels)| kernels.iter().map(move |entry| (reason, entry)));
        each.map(|(reason, (kernel, &launches))| {
            record!(Stored { reason: reason.clone(), kernel: kernel.clone(), launches })
        })
        .collect()
    }
}

#[derive(Default)]
pub struct LaunchSummary {
    /// The program's threads write these two at each launch, and the worker must not take their lines away.
    seen: CachePadded<AtomicU64>,
    instrumented: CachePadded<AtomicU64>,
    filtered: [AtomicU64; Filter::MESSAGES.len()],
    tool_off: AtomicU64,
    checked: CachePadded<AtomicU64>,
    /// Whether a result is not enough for a launch to count as checked.
    needs_comparison: AtomicBool,
    unseen_graphs: AtomicU64,
    failures: Mutex<Vec<Failure>>,
    pub skipped: Tally,
    /// Launches that would have failed without us too.
    pub rejected: Tally,
    pub lost: Tally,
    pub partial: Tally,
}

impl LaunchSummary {
    /// Notes so many launches, and gives the first of their numbers. It does nothing if that would not be `first`.
    pub fn see(&self, first: Option<u64>, launches: u64) -> Option<u64> {
        match first {
            Some(first) => self.seen.compare_exchange(first, first + launches, SeqCst, Relaxed).ok(),
            None => Some(self.seen.fetch_add(launches, SeqCst)),
        }
    }

    /// The number that the next launch will get.
    pub fn seen(&self) -> u64 {
        self.seen.load(Relaxed)
    }

    /// It may be too high while another thread launches.
    pub fn not_instrumented(&self) -> u64 {
        self.seen().wrapping_sub(self.instrumented.load(Relaxed))
    }

    pub fn instrumented(&self, launches: u64) {
        self.instrumented.fetch_add(launches, Relaxed);
    }

    pub fn filtered(&self, filter: Filter, launches: u64) {
        self.filtered[filter as usize].fetch_add(launches, Relaxed);
    }

    /// A launch runs unchanged because the tool is off.
    pub fn tool_off(&self) {
        self.tool_off.fetch_add(1, Relaxed);
    }

    /// From now on a launch counts as checked only when it has been [`compared`](Self::compared).
    pub fn require_comparison(&self) {
        self.needs_comparison.store(true, Relaxed);
    }

    pub fn compared(&self) {
        self.checked.fetch_add(1, SeqCst);
    }

    /// The tool has had a launch's result.
    pub fn delivered(&self) {
        self.checked.fetch_add((!self.needs_comparison.load(Relaxed)).into(), SeqCst);
    }

    /// A graph may launch kernels that we do not see.
    pub fn miss_graph(&self, reason: &str) {
        self.unseen_graphs.fetch_add(1, SeqCst);
        self.partial.add(reason, None);
    }

    /// True if it is new.
    pub fn note_failure(&self, failure: Failure) -> bool {
        let mut failures = self.failures.lock();
        let is_new = !failures.contains(&failure);
        failures.extend(is_new.then_some(failure));
        is_new
    }

    pub fn coverage(&self) -> Coverage {
        // A launch is counted as seen before anything else, so reading that last never gives too few unchecked ones.
        let checked = self.checked.load(SeqCst);
        let unselected = self.filtered.iter().map(|count| count.load(SeqCst)).sum();
        let (unseen_graphs, rejected) = (self.unseen_graphs.load(SeqCst), self.rejected.total());
        Coverage {
            checked,
            unchecked: self.seen.load(SeqCst).saturating_sub(checked + unselected + rejected),
            unselected,
            partial: self.partial.total().saturating_sub(unseen_graphs),
            unseen_graphs,
            failures: self.failures.lock().clone(),
        }
    }

    pub fn account(&self) -> Account {
        let counts = Filter::MESSAGES.map(String::from).into_iter().zip(&self.filtered);
        let counts = counts.chain([(Reason::ToolOff.to_string(), &self.tool_off)]);
        let counted = counts
            .map(|(reason, count)| record!(Stored { reason, kernel: None, launches: count.load(Relaxed) }));
        let counted = counted.filter(|reason| reason.launches > 0);
        record!(Account {
            skipped: counted.chain(self.skipped.reasons()).chain(self.rejected.reasons()).collect(),
            lost: self.lost.reasons(),
            partial: self.partial.reasons(),
            instrumented: self.instrumented.load(Relaxed),
            seen: self.seen.load(Relaxed),
        })
    }
}
