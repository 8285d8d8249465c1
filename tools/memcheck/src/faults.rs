//! Decides which of the faults that probes send are findings, and when.

use std::collections::{BTreeMap, HashMap, HashSet};

use gpuinst_core::{Allocation, Backing, Finding, Result};

use crate::explain::{Bug, Explained, MISALIGNED, OUTSIDE_ORIGIN, WAYS};
use crate::map::PAGE_BITS;
use crate::probes::Fault;

/// The largest allocation that the driver makes for strings and constants.
const CONSTANT_BYTES: u64 = 64 << 10;
/// One wild pointer can lead every thread to another page.
const MOST_SUSPECTS: usize = 1024;

/// What is known of a launch that has not finished.
#[derive(Default)]
struct Launch {
    context_id: u64,
    /// The finding for each key in the launch's table of counts.
    findings: HashMap<u32, Option<Finding>>,
    /// The keys that need no more work: for all pages with `None`, or else for that page.
    seen: HashSet<(u32, Option<u64>)>,
    bugs: HashSet<Bug>,
    /// The errors that its warnings become if the launch faults.
    if_fatal: Vec<Finding>,
}

/// An access whose address may or may not be mapped. That is not known yet.
struct Suspect {
    launch: u64,
    key: u32,
    explained: Explained,
}

#[derive(Default)]
pub struct Faults {
    launches: BTreeMap<u64, Launch>,
    /// By page.
    suspects: BTreeMap<u64, Vec<Suspect>>,
    mapped_pages: HashSet<u64>,
    has_heap: bool,
    /// The last launch that is known to have written outside its memory.
    last_overrun: Option<u64>,
}

impl Faults {
    /// Kernels may get memory from the driver, which does not say where that is.
    pub fn expect_heap(&mut self) {
        self.has_heap = true;
    }

    pub fn has_heap(&self) -> bool {
        self.has_heap
    }

    /// For a finding that is certain, and is no access. Gives it back if its key is new.
    pub fn add_other(&mut self, number: u64, key: u32, finding: Finding) -> Option<Finding> {
        let findings = &mut self.launches.entry(number).or_default().findings;
        findings.insert(key, Some(finding.clone())).is_none().then_some(finding)
    }

    /// Whether a write that has been reported may have changed the guard band of `allocation`. Only the first
    /// address of each instruction is known, so its other threads may have hit any guard band that existed then.
    pub fn may_have_overrun(&self, allocation: &Allocation) -> bool {
        self.last_overrun >= Some(allocation.first_launch)
    }

    /// Gives the findings that are certain by now.
    pub fn add(
        &mut self,
        (context_id, number): (u64, u64),
        fault: &Fault,
        explain: impl FnOnce() -> Result<Option<Explained>>,
        backing: impl Fn(u64) -> Backing,
    ) -> Result<Vec<Finding>> {
        let (launch, key) = (self.launches.entry(number).or_default(), fault.key);
        launch.context_id = context_id;
        launch.findings.entry(key).or_default();
        let is_crowded = self.suspects.len() >= MOST_SUSPECTS && launch.seen.len() >= MOST_SUSPECTS;
        // What the access's origin has shown, the map can only show again.
        let is_shown =
            key & WAYS != MISALIGNED && launch.seen.contains(&(key & !WAYS | OUTSIDE_ORIGIN, None));
        if is_crowded
            || is_shown
            || launch.seen.contains(&(key, None))
            || !launch.seen.insert((key, Some(fault.address >> PAGE_BITS)))
        {
            return Ok(Vec::new());
        }
        let Some(explained) = explain()? else { return Ok(Vec::new()) };
        let doubt = explained.doubt.as_ref().map(|it| it.address);
        let suspect = Suspect { launch: number, key, explained };
        let Some(address) = doubt else {
            let error = suspect.explained.error.clone();
            return Ok(Vec::from_iter(self.confirm(suspect, error, true)));
        };
        self.suspects.entry(address >> PAGE_BITS).or_default().push(suspect);
        let is_mapped = self.mapped_pages.contains(&(address >> PAGE_BITS));
        Ok(if is_mapped { self.survived(address, backing) } else { Vec::new() })
    }

    /// A kernel has read `address` without faulting, so it is mapped.
    pub fn survived(&mut self, address: u64, backing: impl Fn(u64) -> Backing) -> Vec<Finding> {
        self.mapped_pages.insert(address >> PAGE_BITS);
        let suspects = self.suspects.remove(&(address >> PAGE_BITS)).unwrap_or_default();
        let settle = |suspect: Suspect| {
            let Explained { error, doubt, writes, .. } = suspect.explained.clone();
            let doubt = doubt?;
            let is_right = match backing(doubt.address) {
                Backing::Driver(object) => !writes && object.end - object.start <= CONSTANT_BYTES,
                // Some systems let kernels reach pageable memory.
                Backing::Host => !doubt.is_near,
                _ => self.has_heap,
            };
            match (is_right, doubt.is_near) {
                (true, _) => None,
                (false, true) => self.confirm(suspect, error, true),
                (false, false) => self.confirm(suspect, doubt.warning, false),
            }
        };
        suspects.into_iter().filter_map(settle).collect()
    }

    /// Gives `finding` back, unless its launch has shown the same bug already.
    fn confirm(&mut self, suspect: Suspect, finding: Finding, is_error: bool) -> Option<Finding> {
        let Suspect { launch: number, key, explained } = suspect;
        if explained.writes && explained.is_global && is_error {
            self.last_overrun = self.last_overrun.max(Some(number));
        }
        let launch = self.launches.get_mut(&number)?;
        launch.seen.insert((key, None));
        launch.bugs.insert(explained.bug).then_some(())?;
        launch.if_fatal.extend(Some(explained.error).filter(|_| !is_error));
        launch.findings.insert(key, Some(finding.clone()));
        Some(finding)
    }

    /// The finding for each key that the launch has sent, or `None` if that key turned out to be no fault.
    pub fn finish(&mut self, number: u64) -> HashMap<u32, Option<Finding>> {
        let Some(launch) = self.launches.remove(&number) else { return HashMap::new() };
        self.suspects.retain(|_, suspects| {
            suspects.retain(|it| it.launch != number);
            !suspects.is_empty()
        });
        launch.findings
    }

    /// The accesses that may have ended the launches of a context, or of all.
    pub fn take_fatal(&mut self, context_id: Option<u64>) -> Vec<Finding> {
        let is_ended = |it: &Launch| context_id.is_none_or(|id| id == it.context_id);
        let mut fatal = Vec::new();
        for (page, suspects) in std::mem::take(&mut self.suspects) {
            for suspect in suspects {
                if self.launches.get(&suspect.launch).is_some_and(is_ended) {
                    let error = suspect.explained.error.clone();
                    fatal.extend(self.confirm(suspect, error, true));
                } else {
                    self.suspects.entry(page).or_default().push(suspect);
                }
            }
        }
        self.launches.values_mut().filter(|it| is_ended(it)).for_each(|it| fatal.append(&mut it.if_fatal));
        fatal.into_iter().map(|error| error.detail("its launch did not finish")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::Doubt;

    const WILD: u64 = 0x1234_5678_9000;

    /// Sends a fault of launch 3 in context 7, and gives the number of findings.
    fn send(faults: &mut Faults, key: u32, line: &str, is_doubtful: bool) -> usize {
        let doubt = Doubt { address: WILD, is_near: false, warning: Finding::warning("unknown") };
        let explained = Explained {
            error: Finding::error("out of bounds"),
            doubt: is_doubtful.then_some(doubt),
            writes: false,
            is_global: true,
            bug: ("out of bounds", line.into(), Some(1)),
        };
        let fault = Fault { address: WILD, key, ..Fault::default() };
        faults.add((7, 3), &fault, || Ok(Some(explained)), |_| Backing::Unknown).unwrap().len()
    }

    #[test]
    fn the_accesses_of_one_line_to_one_allocation_are_one_finding() {
        let mut faults = Faults::default();
        let found = [(10, "a.cu:1"), (10, "a.cu:1"), (18, "a.cu:1"), (26, "a.cu:2")];
        assert_eq!(found.map(|(key, line)| send(&mut faults, key, line, false)), [1, 0, 0, 1]);
        let counted = faults.finish(3);
        assert_eq!([10, 18, 26].map(|key| counted[&key].is_some()), [true, false, true]);
    }

    #[test]
    fn an_unknown_address_is_an_error_once_its_context_has_failed() {
        let mut faults = Faults::default();
        assert_eq!(send(&mut faults, 10, "a.cu:1", true), 0);
        assert_eq!([8, 7, 7].map(|context| faults.take_fatal(Some(context)).len()), [0, 1, 0]);
    }

    #[test]
    fn a_mapped_address_is_no_finding_in_a_string_or_if_there_is_a_heap() {
        let (string, buffer) = (Backing::Driver(WILD..WILD + 6), Backing::Driver(WILD..WILD + (1 << 20)));
        for (backing, has_heap, warnings) in
            [(string, false, 0), (buffer, true, 1), (Backing::Unknown, true, 0), (Backing::Unknown, false, 1)]
        {
            let mut faults = Faults { has_heap, ..Faults::default() };
            send(&mut faults, 10, "a.cu:1", true);
            assert_eq!(faults.survived(WILD, |_| backing.clone()).len(), warnings, "{backing:?}");
            assert_eq!(faults.take_fatal(None).len(), warnings, "{backing:?}");
        }
    }
}
