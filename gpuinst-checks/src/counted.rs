//! The host's side of `report` in findings.cuh: a launch sends its first record for each key, and counts them all.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use gpuinst_core::{Finding, Findings, Launch, Result};
use parking_lot::Mutex;

/// A launch's table has one entry more, which counts all later keys.
pub const PLACES: usize = 64;

/// By the number of the launch.
#[derive(Default)]
pub struct Counted(Mutex<HashMap<u64, Known>>);

#[derive(Default)]
struct Known {
    /// `None` if it has turned out to be no finding.
    by_key: HashMap<u32, Option<Finding>>,
    by_group: HashMap<u32, Finding>,
}

impl Counted {
    /// Reports what `explain` gives at once, if the key is new. The keys of one `group` count as its first.
    pub fn add(
        &self,
        (findings, launch, key): (&Findings, &Launch, u32),
        group: Option<u32>,
        explain: impl FnOnce() -> Result<Option<Finding>>,
    ) -> Result<()> {
        let mut launches = self.0.lock();
        let Known { by_key, by_group } = launches.entry(launch.number()).or_default();
        if let Entry::Vacant(entry) = by_key.entry(key) {
            let first = group.and_then(|group| by_group.get(&group).cloned());
            let finding = if first.is_some() { first } else { explain()? };
            finding.iter().for_each(|finding| findings.add(finding.clone(), 0));
            by_group.extend(group.zip(finding.clone()));
            entry.insert(finding);
        }
        Ok(())
    }

    /// `counts` has each key of the launch's table, with its count.
    pub fn finish(&self, findings: &Findings, launch: &Launch, counts: impl Iterator<Item = (u32, u32)>) {
        let known = self.0.lock().remove(&launch.number()).unwrap_or_default().by_key;
        add_counts(findings, known, counts, || {
            let kernel = format!("{} has findings at more than {PLACES} places", launch.name());
            Finding::warning("findings that are not shown").about(kernel)
        });
    }
}

/// Adds each count of a launch's table to the finding for its key, or to `crowded` if that key is not `known`.
pub fn add_counts(
    findings: &Findings,
    mut known: HashMap<u32, Option<Finding>>,
    counts: impl Iterator<Item = (u32, u32)>,
    crowded: impl Fn() -> Finding,
) {
    for (key, times) in counts.filter(|count| count.1 > 0) {
        let finding = known.remove(&key).unwrap_or_else(|| Some(crowded()));
        finding.into_iter().for_each(|it| findings.add(it, times.into()));
    }
}
