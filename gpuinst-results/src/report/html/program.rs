//! Puts together what several tools found out about one program.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::by_range::Summed;
use super::launches::{Launches, Measure, Sample, Subject, findings_column};
use super::peaks::Peaks;
use super::sequence::Sequence;
use super::timeline::{self, Timeline};
use crate::print::counted;
use crate::report::names::{short_name, short_names};
use crate::report::ordered::Map;
use crate::report::packed::Dictionary;
use crate::report::programs::{self, Runs};
use crate::report::rating::Rating;
use crate::report::tally::Gpu;
use crate::report::totals::{Identity, ProcessTotals, Totals};
use crate::{Account, Cell, Header, Process, Table};

type ByProcess<'a> = BTreeMap<&'a Process, Launches>;

#[derive(Serialize)]
pub struct Program<'a> {
    /// The one with the best measure of work comes first.
    runs: Vec<Run<'a>>,
    kernels: Vec<Kernel<'a>>,
    /// The short names of the kernels that findings and launch summaries name. They may have no stored launch.
    other_names: Vec<(&'a str, String)>,
}

#[derive(Serialize)]
struct Run<'a> {
    name: &'a str,
    processes: usize,
    header: &'a Header,
    account: &'a Option<Account>,
    left_out: u64,
    summary: &'a [Table],
    /// What is wrong with its trace.
    problem: Option<String>,
    /// The unit of its work.
    measure: String,
    wall_ns: u64,
    busy_ns: Option<u64>,
    paused_ns: u64,
    gpus: &'a [Gpu],
    /// Those of its first GPU.
    peaks: Option<Peaks<'a>>,
    has_own_numbers: bool,
    #[serde(flatten)]
    sequence: Sequence<'a>,
}

/// A kernel, or the copies or memsets of one name.
#[derive(Default, Serialize)]
struct Kernel<'a> {
    name: &'a str,
    /// No other kernel of the program has it.
    short: String,
    is_transfer: bool,
    parts: Vec<Part<'a>>,
}

/// What one run has about a kernel.
#[derive(Serialize)]
struct Part<'a> {
    run: usize,
    #[serde(flatten)]
    summed: Summed<'a>,
    sample: Option<&'a Sample>,
    timeline: Option<Timeline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rating: Option<Rated<'a>>,
}

/// A kernel that has both times and counts.
#[derive(Serialize)]
struct Rated<'a> {
    known_ns: u64,
    flops_per_second: Option<f64>,
    #[serde(flatten)]
    rating: &'a Rating,
}

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Kernel(Identity),
    Transfer(&'a str),
}

/// Those that launched nothing come last.
pub fn all<'a>(totals: &'a Totals<'a>, launches: &'a ByProcess<'a>) -> Vec<Program<'a>> {
    let program = |runs| Program::of(runs, launches, &totals.shared.dictionary);
    let mut programs = Vec::from_iter(programs::of_any_rank(&totals.processes).into_iter().map(program));
    programs.sort_by_key(|program| program.kernels.is_empty());
    programs
}

impl<'a> Program<'a> {
    fn of(mut group: Runs<'a>, launches: &'a ByProcess<'a>, dictionary: &'a Dictionary) -> Self {
        let ranks = |run: &ProcessTotals<'a>| Vec::from_iter(run.sources.iter().map(|it| &launches[it]));
        let measure = |run: &ProcessTotals<'a>| match run.header.timed {
            true => Measure::Time,
            false => ranks(run).iter().map(|rank| rank.measure).min().unwrap_or_default(),
        };
        group.sort_by_key(|run| (measure(run), Reverse(ranks(run)[0].entries.len())));
        let (mut runs, mut kernels) = (Vec::new(), Map::<Key, Kernel>::default());
        for run in &group {
            let (ranks, measure) = (ranks(run), measure(run));
            let problem = add_parts(&mut kernels, runs.len(), run, &ranks, dictionary);
            let sequence = Sequence::of(&ranks, measure, |rank, subject| {
                let (key, name) = match subject {
                    Subject::Kernel(id) => (Key::Kernel(rank.identities[&id].clone()), ""),
                    Subject::Transfer(index) => {
                        let name = &*rank.transfers[index as usize];
                        (Key::Transfer(name), name)
                    }
                };
                let entry = kernels.entry(key);
                let index = entry.index();
                entry.or_insert(Kernel { name, is_transfer: true, ..Kernel::default() });
                index
            });
            runs.push(Run {
                name: &run.name,
                processes: ranks.len(),
                header: &run.header,
                account: &run.account,
                left_out: run.left_out,
                summary: &run.summary,
                problem,
                measure: unit(measure, &run.header),
                wall_ns: run.tally.wall_ns,
                busy_ns: run.tally.busy_ns(),
                paused_ns: run.tally.paused_ns,
                gpus: &run.tally.gpus,
                peaks: run.tally.gpus.iter().find_map(|gpu| gpu.attributes.as_ref()).map(Peaks::of),
                has_own_numbers: ranks[0].has_own_numbers,
                sequence,
            });
        }
        let mut kernels = Vec::from_iter(kernels.into_values());
        let shorts = short_names(kernels.iter().map(|kernel| kernel.name));
        kernels.iter_mut().zip(shorts).for_each(|(kernel, short)| kernel.short = short);
        let other_names = group.into_iter().flat_map(named_kernels).map(|it| (it, short_name(it))).collect();
        Self { runs, kernels, other_names }
    }
}

/// Gives each of the run's kernels its part, and returns what is wrong with the run's trace.
fn add_parts<'a>(
    kernels: &mut Map<Key, Kernel<'a>>,
    index: usize,
    run: &'a ProcessTotals<'a>,
    ranks: &[&'a Launches],
    dictionary: &'a Dictionary,
) -> Option<String> {
    let samples = ranks[0].samples.iter().map(|(id, sample)| (&ranks[0].identities[id], sample));
    let (samples, mut by_range) = (FxHashMap::from_iter(samples), FxHashMap::<_, Vec<_>>::default());
    for rank in ranks {
        for (id, sums) in &rank.by_range {
            by_range.entry(&rank.identities[id]).or_default().push(sums);
        }
    }
    let (mut timelines, problem) = timeline::read(run, samples.values().map(|sample| sample.number));
    for totals in &run.kernels {
        let sample = samples.get(&totals.identity()).copied();
        let timeline = sample.and_then(|sample| timelines.remove(&sample.number));
        let ranks = by_range.remove(&totals.identity()).unwrap_or_default();
        let summed = Summed { whole: &totals.sums, ranks, dictionary };
        let new = Kernel { name: &totals.name, ..Kernel::default() };
        let kernel = kernels.entry(Key::Kernel(totals.identity())).or_insert(new);
        let rated = |rating: &'a Rating| Rated {
            known_ns: rating.known_ns,
            flops_per_second: rating.flops_per_second(),
            rating,
        };
        let rating = Some(&totals.rating).filter(|it| it.counted > 0).map(rated);
        kernel.parts.push(Part { run: index, summed, sample, timeline, rating });
    }
    problem
}

fn unit(measure: Measure, header: &Header) -> String {
    match measure {
        Measure::Time => "time".into(),
        Measure::Opcodes | Measure::Instructions => counted(header),
        Measure::Cycles => "summed cycles".into(),
        Measure::Samples => "samples".into(),
        Measure::Requests => "memory requests".into(),
        Measure::Launches => "launches".into(),
    }
}

fn named_kernels<'a>(run: &'a ProcessTotals) -> impl Iterator<Item = &'a str> {
    let reasons = run.account.iter().flat_map(|it| it.skipped.iter().chain(&it.lost).chain(&it.partial));
    let found = findings_column(&run.summary, "kernel").filter_map(|cell| match cell {
        Cell::Text(name) => Some(&**name),
        Cell::Number(_) => None,
    });
    reasons.filter_map(|reason| reason.kernel.as_deref()).chain(found)
}
