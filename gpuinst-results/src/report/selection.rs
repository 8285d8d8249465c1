//! Which launches a report covers.

use std::collections::BTreeSet;
use std::fmt;

use super::totals::ProcessTotals;
use super::{By, ranks};
use crate::{Caller, Error, Launch, Process};

type Matcher<'a> = Box<dyn Fn(&str) -> bool + 'a>;

/// The launches of some processes that a report or a diff covers.
pub struct Selection<'a> {
    processes: Vec<&'a Process>,
    matches: Option<Matcher<'a>>,
    depth: usize,
}

impl<'a> Selection<'a> {
    /// Every launch of `processes`. One that is listed twice counts once.
    pub fn new(processes: &'a [Process]) -> Self {
        let mut known = BTreeSet::new();
        let processes = processes.iter().filter(|&process| known.insert(process)).collect();
        Self { processes, matches: None, depth: usize::MAX }
    }

    /// Keeps the launches for which `matches` accepts one of the NVTX ranges, or all of them written as
    /// `outer > inner`. If no launch is left, reading the selection is an error.
    #[must_use]
    pub fn within(self, matches: impl Fn(&str) -> bool + 'a) -> Self {
        Self { matches: Some(Box::new(matches)), ..self }
    }

    /// Groups launches by their `depth` outermost ranges alone, so that each of those includes what is nested in it.
    #[must_use]
    pub fn to_depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    pub(super) fn includes(&self, caller: &Caller) -> bool {
        self.matches.as_ref().is_none_or(|matches| caller.is_within(matches))
    }

    /// The ranges by which the launches of `caller` are grouped.
    pub(super) fn ranges<'c>(&self, caller: &'c Caller) -> &'c [String] {
        &caller.ranges[..caller.ranges.len().min(self.depth)]
    }

    /// Sums the launches, each of which `visit` sees too. Also names the processes that stop short.
    pub(super) fn totals(
        &self,
        by: By,
        mut visit: impl FnMut(&'a Process, &Launch),
    ) -> Result<(Vec<ProcessTotals<'a>>, Vec<String>), Error> {
        let (mut totals, mut cut_short, mut example) = (Vec::new(), Vec::new(), None);
        for &process in &self.processes {
            let choose = |launch: &Launch| {
                if !self.includes(launch.caller) {
                    example = example.take().or_else(|| launch.caller.ranges.first().cloned());
                    return None;
                }
                visit(process, launch);
                Some(if by == By::Range { self.ranges(launch.caller).to_vec() } else { Vec::new() })
            };
            match ProcessTotals::read(process, choose) {
                Ok(_) if by == By::Launch && !process.is_file() => {
                    return Err(Error::Report("listing the launches needs a file, not a pipe".into()));
                }
                Ok(read) => {
                    cut_short.extend(read.account.is_none().then(|| process.name()));
                    totals.push(read);
                }
                // One process that could store nothing must not hide the results of the others.
                Err(Error::Empty(_)) if self.processes.len() > 1 => cut_short.push(process.name()),
                Err(error) => return Err(error),
            }
        }
        if self.matches.is_some() && totals.iter().all(|process| process.kernels.is_empty()) {
            return Err(Error::Report(match example {
                Some(range) => format!("no launch is in a range that matches; one of the ranges is {range}"),
                None => "no launch is in an NVTX range, so none can match".into(),
            }));
        }
        Ok((if matches!(by, By::Kernel | By::Range) { ranks::merge(totals)? } else { totals }, cut_short))
    }

    /// Reads the launches of `process` once more.
    pub(super) fn each_launch(
        &self,
        process: &ProcessTotals,
        mut visit: impl FnMut(&Launch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut reader = process.sources[0].read()?;
        while let Some(launch) = reader.next_launch()? {
            if self.includes(launch.caller) {
                visit(&launch)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Selection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Selection").field("processes", &self.processes).finish_non_exhaustive()
    }
}
