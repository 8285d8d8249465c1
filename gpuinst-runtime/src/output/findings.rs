//! Prints the first finding at each place at once, and counts and stores them all at the end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuinst_api::Finding;
use gpuinst_api::internal::{FindingSink, Subject};
use gpuinst_results::print::plural;
use gpuinst_results::report::short_name;
use gpuinst_results::{Cell, Table, record};
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::sink::Sink;
use super::status::Coverage;
use crate::caller::{LaunchSite, NodeSites};

const KEYS: [&str; 6] = ["severity", "kind", "kernel", "place", "launch", "details"];
/// More than can be waiting for their results.
const SITES_KEPT: usize = (1 << 16) - 1;
/// A line is read when its operator ends, which may be waiting for this very finding to be printed.
const LINE_TIMEOUT: Duration = Duration::from_millis(20);

pub struct FindingLog {
    sink: &'static Sink,
    /// In the order in which they came.
    entries: Mutex<IndexMap<Subject, Entry>>,
    /// By rising number. Each holds from the launch with its number up to the next.
    sites: Mutex<VecDeque<(u64, Site)>>,
}

/// That of a call, and for a replay those of its nodes.
pub type Site = (LaunchSite, Option<Arc<NodeSites>>);

struct Entry {
    first: Finding,
    site: LaunchSite,
    times: u64,
    /// What it has led to, which is known only later.
    outcomes: Vec<String>,
}

fn severity(finding: &Finding) -> &'static str {
    if finding.subject.is_error { "error" } else { "warning" }
}

/// Its kind, its place and the short name of its kernel.
fn heading(finding: &Finding) -> String {
    let mut short = finding.clone();
    short.subject.kernel = short_name(&finding.subject.kernel);
    short.to_string()
}

impl Entry {
    fn details(&self) -> Vec<String> {
        let caller = self.site.caller().unwrap_or_default();
        let within = (!caller.ranges.is_empty()).then(|| format!(" in {}", caller.ranges.join(" > ")));
        let from = caller.line.as_ref().map(|line| format!(" from {line}"));
        let launched = within.into_iter().chain(from).reduce(|all, next| all + &next);
        self.first.details.iter().cloned().chain(launched.map(|text| format!("launched{text}"))).collect()
    }

    /// What the end of the process says of it, if that is more than was printed at once.
    fn closing_lines(&self) -> impl Iterator<Item = String> {
        let heading = format!("  {}: {}", plural(self.times.max(1), "time", "times"), heading(&self.first));
        let outcomes = self.outcomes.iter().map(|line| format!("    {line}"));
        (self.times > 1 || !self.outcomes.is_empty()).then_some(heading).into_iter().chain(outcomes)
    }

    fn row(&self) -> Vec<Cell> {
        let Subject { kind, kernel, place, .. } = self.first.subject.clone();
        let (launch, times) = (self.first.launch.map_or("".into(), Cell::from), self.times.max(1).into());
        let details = [&self.details()[..], &self.outcomes].concat().join("; ").into();
        vec![severity(&self.first).into(), kind.into(), kernel.into(), place.into(), launch, details, times]
    }
}

impl FindingLog {
    pub fn new(sink: &'static Sink) -> Self {
        Self { sink, entries: Mutex::default(), sites: Mutex::default() }
    }

    pub fn note_site(&self, launch: u64, site: Site) {
        let mut sites = self.sites.lock();
        // Only other threads can have noted later ones, and so only a few.
        let at = sites.iter().rposition(|it| it.0 <= launch).map_or(0, |before| before + 1);
        sites.insert(at, (launch, site));
        if sites.len() > SITES_KEPT {
            sites.pop_front();
        }
    }

    fn site_of(&self, finding: &Finding) -> LaunchSite {
        let site = |launch| {
            let sites = self.sites.lock();
            let (first, (call, nodes)) = &sites[sites.partition_point(|it| it.0 <= launch).checked_sub(1)?];
            let node = nodes.as_ref().and_then(|nodes| nodes.get((launch - first) as usize));
            node.or_else(|| Some(call.clone()))
        };
        let (site, start) = (finding.launch.and_then(site).unwrap_or_default(), Instant::now());
        while !site.is_complete() && start.elapsed() < LINE_TIMEOUT {
            std::thread::sleep(LINE_TIMEOUT / 20);
        }
        site
    }

    fn announce(&self, entry @ Entry { first: finding, .. }: &Entry) {
        if finding.subject.is_error {
            self.sink.found_error();
        }
        let launch = finding.launch.map(|number| format!(", launch {number}")).unwrap_or_default();
        let heading = format!("{}: {}{launch}", severity(finding), heading(finding));
        let details = entry.details().into_iter().map(|line| format!("  {line}"));
        self.sink.notices(&Vec::from_iter([heading].into_iter().chain(details)));
    }

    pub fn close(&self, coverage: &Coverage) {
        let entries = std::mem::take(&mut *self.entries.lock());
        *self.sites.lock() = VecDeque::new();
        let count = |is_error| entries.keys().filter(|it| it.is_error == is_error).count() as u64;
        let errors = plural(count(true), "error", "errors");
        let warnings = plural(count(false), "warning", "warnings");
        let total = format!("{} found {errors} and {warnings} {coverage}", self.sink.header().tool);
        let lines = [total].into_iter().chain(entries.values().flat_map(Entry::closing_lines));
        self.sink.notices(&Vec::from_iter(lines));
        self.sink.record(&[record!(Table {
            name: "findings".into(),
            keys: KEYS.map(Into::into).into(),
            values: vec!["times".into()],
            rows: entries.values().map(Entry::row).collect(),
        })]);
    }
}

impl FindingSink for FindingLog {
    fn add(&self, finding: Finding, times: u64) {
        let mut entries = self.entries.lock();
        let entry = entries.entry(finding.subject.clone()).or_insert_with(|| {
            let entry =
                Entry { site: self.site_of(&finding), first: finding, times: 0, outcomes: Vec::new() };
            self.announce(&entry);
            entry
        });
        entry.times = entry.times.saturating_add(times);
    }

    fn add_outcome(&self, finding: &Finding, line: String) {
        if let Some(entry) = self.entries.lock().get_mut(&finding.subject) {
            entry.outcomes.push(line);
        }
    }
}
