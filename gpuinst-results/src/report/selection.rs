//! Which launches a report covers, and how it groups and ranks them.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use rustc_hash::FxHashMap;

use super::gap::{Gap, GapKind};
use super::measure::Measure;
use super::names::{may_be_shown_as, short_name};
use super::nests::Nests;
use super::sums::Sums;
use super::totals::{Choice, ProcessTotals, Totals};
use super::{idle, ranks};
use crate::{Activity, Caller, Error, Launch, Process};

type Matcher<'a> = Box<dyn Fn(&str) -> bool + 'a>;

/// What a report has an entry for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// Each kernel, with the sums over its launches, the busiest first. The ranks of a job are summed too.
    #[default]
    Kernel,
    /// The same, with each rank by itself.
    Rank,
    /// Each launch.
    Launch,
    /// Each path of nested NVTX ranges, with the launches that were made directly in it. Ranks are summed.
    Range,
    /// Each innermost NVTX range, which for PyTorch is the operator. Ranks are summed.
    Op,
    /// Each line of the host program that made launches. Ranks are summed.
    Line,
}

impl By {
    /// What a row of its ranked table is.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Op => "op",
            Self::Line => "line",
            _ => "kernel",
        }
    }

    pub(super) fn is_by_caller(self) -> bool {
        matches!(self, Self::Op | Self::Line)
    }

    /// Whether its report has a ranked table.
    pub fn is_ranked(self) -> bool {
        !matches!(self, Self::Launch | Self::Range)
    }
}

/// The launches of some processes that a report or a diff covers.
pub struct Selection<'a> {
    processes: Vec<&'a Process>,
    matches: Option<Matcher<'a>>,
    /// What the user wrote to choose kernels, and what that matches.
    kernels: Option<(String, Matcher<'a>)>,
    depth: usize,
    pub(super) sort: Option<Measure>,
    pub(super) top: Option<usize>,
}

/// Whether each kernel of one process was chosen, by its id.
type Chosen = FxHashMap<u32, bool>;

fn caller<'a>(activity: &Activity<'a>) -> &'a Caller {
    match *activity {
        Activity::Launch(launch) => launch.caller,
        Activity::Transfer(_, caller) => caller,
    }
}

impl<'a> Selection<'a> {
    /// Every launch of `processes`. One that is listed twice counts once.
    pub fn new(processes: &'a [Process]) -> Self {
        let mut known = BTreeSet::new();
        let processes = processes.iter().filter(|&process| known.insert(process)).collect();
        Self { processes, matches: None, kernels: None, depth: usize::MAX, sort: None, top: None }
    }

    /// Keeps the launches for which `matches` accepts one of the NVTX ranges, or all of them written as
    /// `outer > inner`. If no launch is left, reading the selection is an error.
    #[must_use]
    pub fn within(self, matches: impl Fn(&str) -> bool + 'a) -> Self {
        Self { matches: Some(Box::new(matches)), ..self }
    }

    /// Keeps the kernels whose full, mangled or short name `matches` accepts, or that a table shows as `text`, and
    /// the copies and memsets whose kind it accepts. Shares and the figures above a table stay those of all kernels.
    #[must_use]
    pub fn of_kernels(self, text: String, matches: impl Fn(&str) -> bool + 'a) -> Self {
        Self { kernels: Some((text, Box::new(matches))), ..self }
    }

    /// Ranks by this column, and keeps this many rows. Each has a default.
    #[must_use]
    pub fn ranked(self, sort: Option<Measure>, top: Option<usize>) -> Self {
        Self { sort, top, ..self }
    }

    /// Groups launches by their `depth` outermost ranges alone, so that each of those includes what is nested in it.
    #[must_use]
    pub fn to_depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    pub(super) fn includes(&self, caller: &Caller) -> bool {
        self.matches.as_ref().is_none_or(|matches| caller.is_within(matches))
    }

    pub(super) fn chooses_kernels(&self) -> bool {
        self.kernels.is_some()
    }

    fn is_chosen(&self, activity: &Activity, known: &mut Chosen) -> bool {
        let Some((text, matches)) = &self.kernels else { return true };
        match activity {
            Activity::Launch(Launch { kernel, .. }) => *known.entry(kernel.id).or_insert_with(|| {
                [&kernel.name, &kernel.mangled, &short_name(&kernel.name)].iter().any(|name| matches(name))
                    || may_be_shown_as(&kernel.name, text)
            }),
            Activity::Transfer(transfer, _) => matches(&transfer.kind),
        }
    }

    /// How something that is selected is counted.
    fn choice(&self, by: By, caller: &Caller, nests: &mut Nests) -> Choice {
        let name = match by {
            By::Range => return Choice::SummedIn(nests.insert(self.ranges(caller))),
            By::Op => self.ranges(caller).last(),
            By::Line => caller.frame(),
            _ => return Choice::Summed,
        };
        Choice::Grouped(nests.insert(name.map_or(&[], std::slice::from_ref)))
    }

    /// The ranges by which the launches of `caller` are grouped.
    pub(super) fn ranges<'c>(&self, caller: &'c Caller) -> &'c [String] {
        &caller.ranges[..caller.ranges.len().min(self.depth)]
    }

    /// Sums the launches, and passes each launch, copy and memset to `visit` with its own sums.
    pub(super) fn totals(
        &self,
        by: By,
        mut visit: impl FnMut(&'a Process, Activity, &Sums, &mut Nests),
    ) -> Result<Totals<'a>, Error> {
        let (mut totals, mut example) = (Totals::default(), None);
        for &process in &self.processes {
            let mut known = Chosen::default();
            let choose = |activity: &Activity, nests: &mut Nests| {
                if !self.includes(caller(activity)) {
                    example = example.take().or_else(|| caller(activity).ranges.first().cloned());
                    return Choice::LeftOut;
                }
                if !self.is_chosen(activity, &mut known) {
                    return Choice::OtherKernel;
                }
                self.choice(by, caller(activity), nests)
            };
            let gap = |kind| Gap { process: process.name(), kind };
            let visit = |it: Activity, sums: &Sums, nests: &mut Nests| visit(process, it, sums, nests);
            match ProcessTotals::read(process, &mut totals.shared, choose, visit) {
                // The launches are listed in a second pass over the file.
                Ok(_) if by == By::Launch && !process.file().is_file() => {
                    return Err(Error::Report("listing the launches needs a file, not a pipe".into()));
                }
                Ok(read) => totals.processes.push(read),
                // One process that could store nothing must not hide the results of the others.
                Err(Error::Empty(_)) if self.processes.len() > 1 => {
                    totals.gaps.push(gap(GapKind::Incomplete))
                }
                Err(Error::Read { cause, .. })
                    if cause.kind() == ErrorKind::NotFound && self.processes.len() > 1 =>
                {
                    totals.gaps.push(gap(GapKind::NoFile))
                }
                Err(error) => return Err(error),
            }
        }
        totals.idle = idle::remove(&mut totals.processes);
        totals.processes.sort_by_cached_key(|process| process.stored_launches() == 0);
        totals.gaps.extend(totals.processes.iter().filter_map(ProcessTotals::gap));
        totals.gaps.sort_by(|a, b| a.process.cmp(&b.process));
        if self.matches.is_some()
            && totals.processes.iter().all(|process| process.tally.whole.get(Measure::Launches).is_none())
        {
            return Err(Error::Report(match example {
                Some(range) => format!("no launch is in a range that matches; one of the ranges is {range}"),
                None => "no launch is in an NVTX range, so none can match".into(),
            }));
        }
        let has_none = |it: &ProcessTotals| it.kernels.is_empty() && it.tally.transfers.is_empty();
        if let Some((text, _)) = self.kernels.as_ref().filter(|_| totals.processes.iter().all(has_none)) {
            return Err(Error::Report(format!("no kernel matches {text}; `gpuinst report DIR` lists them")));
        }
        if !matches!(by, By::Rank | By::Launch) {
            totals.processes = ranks::merge(totals.processes)?;
        }
        Ok(totals)
    }

    /// Reads the launches, copies and memsets of `process` once more.
    pub(super) fn each_activity(
        &self,
        process: &ProcessTotals,
        mut visit: impl FnMut(Activity) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut reader, mut known) = (process.sources[0].read()?, Chosen::default());
        while let Some(activity) = reader.next_activity()? {
            if self.includes(caller(&activity)) && self.is_chosen(&activity, &mut known) {
                visit(activity)?;
            }
        }
        Ok(())
    }

    /// The same for its launches alone.
    pub(super) fn each_launch(
        &self,
        process: &ProcessTotals,
        mut visit: impl FnMut(&Launch) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.each_activity(process, |it| if let Activity::Launch(it) = it { visit(&it) } else { Ok(()) })
    }
}
