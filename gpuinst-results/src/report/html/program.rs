//! Puts together what several tools found out about one program.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::launches::{Kind, Launches, Measure, Sample};
use super::timeline::{self, Timeline};
use crate::print::{counted, shape};
use crate::report::opcodes;
use crate::report::totals::{KernelTotals, ProcessTotals};
use crate::{Account, Header, Process, Table};

type Gathered<'a> = BTreeMap<&'a Process, Launches>;

#[derive(Default, Serialize)]
pub struct Program<'a> {
    /// The first is the one that measures the work.
    runs: Vec<Run<'a>>,
    /// What the work is in.
    measure: String,
    kernels: Vec<Kernel<'a>>,
    /// Each nest of ranges.
    ranges: Vec<&'a [String]>,
    /// Rows of the kernel's index, the ranges' index, grid, block, launches, the work of each, and its units.
    kinds: Vec<KindRow<'a>>,
    /// For each launch of the first rank, its number and the index of its kind.
    numbers: Vec<u64>,
    order: Vec<usize>,
}

type KindRow<'a> = (usize, usize, String, String, u64, u64, &'a [u64]);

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
}

#[derive(Default, Serialize)]
struct Kernel<'a> {
    name: &'a str,
    /// Each with its unit and its count.
    opcodes: BTreeMap<&'a str, (usize, u64)>,
    parts: Vec<Part<'a>>,
}

/// What one run has about a kernel.
#[derive(Serialize)]
struct Part<'a> {
    run: usize,
    launches: u64,
    tables: &'a [Table],
    sample: Option<&'a Sample>,
    timeline: Option<Timeline>,
}

/// The tools of one process belong together, and so do runs of one command under different tools.
pub fn all<'a>(totals: &'a [ProcessTotals<'a>], launches: &'a Gathered<'a>) -> Vec<Program<'a>> {
    let alone = totals.iter().map(|process| vec![process]).collect();
    let processes = join(alone, |a, b| (&a.host, a.pid) == (&b.host, b.pid));
    let mut programs =
        Vec::from_iter(join(processes, |_, _| true).into_iter().map(|runs| Program::of(runs, launches)));
    programs.sort_by_key(|program| program.order.is_empty());
    programs
}

type Group<'a> = Vec<&'a ProcessTotals<'a>>;

/// Joins the groups that have one command, no tool in common, and headers that `belong` together.
fn join<'a>(groups: Vec<Group<'a>>, belong: fn(&Header, &Header) -> bool) -> Vec<Group<'a>> {
    let fit = |a: &Header, b: &Header| a.tool != b.tool && a.command == b.command && belong(a, b);
    let mut joined: Vec<Group> = Vec::new();
    for group in groups {
        let takes =
            |known: &&mut Group| known.iter().all(|a| group.iter().all(|b| fit(&a.header, &b.header)));
        match joined.iter_mut().find(takes) {
            Some(known) => known.extend(group),
            None => joined.push(group),
        }
    }
    joined
}

impl<'a> Program<'a> {
    fn of(mut runs: Group<'a>, launches: &'a Gathered<'a>) -> Self {
        let first = |run: &ProcessTotals<'a>| &launches[run.sources[0]];
        let measure = |run: &ProcessTotals<'a>| run.sources.iter().map(|it| launches[it].measure).min();
        runs.sort_by_key(|run| (measure(run), Reverse(first(run).order.len())));
        let (mut program, mut places) = (Self::default(), FxHashMap::default());
        for run in &runs {
            let samples = first(run).samples.iter().map(|(id, sample)| (&first(run).identities[id], sample));
            let samples = FxHashMap::from_iter(samples);
            let (mut timelines, problem) = timeline::read(run, samples.values().map(|sample| sample.number));
            for totals in &run.kernels {
                let place = *places.entry(totals.identity()).or_insert(program.kernels.len());
                program
                    .kernels
                    .resize_with(places.len(), || Kernel { name: &totals.name, ..Kernel::default() });
                let sample = samples.get(&totals.identity()).copied();
                let timeline = sample.and_then(|sample| timelines.remove(&sample.number));
                program.kernels[place].add(program.runs.len(), totals, sample, timeline);
            }
            let ProcessTotals { name, header, account, summary, .. } = run;
            let (processes, left_out) = (run.sources.len(), run.left_out);
            program.runs.push(Run { name, processes, header, account, left_out, summary, problem });
        }
        let measure = measure(runs[0]).unwrap_or_default();
        program.measure = match measure {
            Measure::Opcodes | Measure::Instructions => counted(&runs[0].header),
            Measure::Cycles => "summed cycles".into(),
            Measure::Samples => "samples".into(),
            Measure::Requests => "memory requests".into(),
            Measure::Launches => "launches".into(),
        };
        let mut nests = FxHashMap::default();
        for rank in runs[0].sources.iter().map(|source| &launches[source]) {
            let (start, mut kinds) = (program.kinds.len(), Vec::from_iter(&rank.kinds));
            kinds.sort_unstable_by_key(|kind| kind.1);
            for (Kind { kernel, ranges, shape: shapes, work, units }, _) in kinds {
                let nest = *nests.entry(ranges).or_insert(program.ranges.len());
                program.ranges.resize(nests.len(), ranges);
                let work = if measure == Measure::Launches { 1 } else { *work };
                let units = &units[..if measure == Measure::Opcodes { units.len() } else { 0 }];
                let [grid, block] = shapes.map(shape);
                program.kinds.push((places[&rank.identities[kernel]], nest, grid, block, 0, work, units));
            }
            rank.order.iter().for_each(|&(_, kind)| program.kinds[start + kind].4 += 1);
        }
        (program.numbers, program.order) = first(runs[0]).order.iter().copied().unzip();
        program
    }
}

impl<'a> Kernel<'a> {
    fn add(
        &mut self,
        run: usize,
        totals: &'a KernelTotals,
        sample: Option<&'a Sample>,
        timeline: Option<Timeline>,
    ) {
        let (launches, tables) = (totals.sums.launches, &totals.sums.tables);
        if self.opcodes.is_empty() {
            for (opcode, count) in opcodes::counts(tables).into_iter().flatten() {
                let sum = &mut self.opcodes.entry(opcode).or_insert_with(|| (opcodes::unit(opcode), 0)).1;
                *sum = sum.saturating_add(count);
            }
        }
        self.parts.push(Part { run, launches, tables, sample, timeline });
    }
}
