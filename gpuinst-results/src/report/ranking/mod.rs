//! The ranked table of a program: a row for each kernel, operator or line, with columns from all its tools.

mod json;
mod rows;
mod text;

use std::cmp::Reverse;

use serde::Serialize;

use self::rows::Row;
use super::measure::{self, Figures, Measure};
use super::nests::Nest;
use super::programs::{self, Runs};
use super::rating::Rating;
use super::tally::{Gpu, Tally};
use super::totals::{ProcessTotals, Totals};
use super::{By, Selection};
use crate::Error;
use crate::print::{Grouped, plural};

/// Unless the user chooses, rows are ranked by the first of these that is not 0 throughout.
const BEST_FIRST: [Measure; 8] = {
    use Measure::*;
    [Time, Instructions, Flops, Cycles, Samples, Sectors, Errors, Launches]
};

pub struct Ranking<'a> {
    /// The timed one first, and then those with the most launches.
    pub runs: Runs<'a>,
    pub by: By,
    /// What the runs hold, each with the first run that does. All its values are from that one.
    sources: Vec<(Measure, &'a ProcessTotals<'a>)>,
    sorted_by: Measure,
    /// Of all rows, and of the kernels that were not chosen by name.
    total: Figures,
    pub rows: Vec<Row<'a>>,
    notes: Vec<String>,
}

/// The table of each program. It is an error if none has the operators or lines, or the column, that were asked for.
pub fn all<'a>(selection: &Selection, totals: &'a Totals<'a>, by: By) -> Result<Vec<Ranking<'a>>, Error> {
    if !totals.processes.iter().any(|run| can_rank(run, by)) {
        let lack = match by {
            By::Op => {
                "no launch is in an NVTX range; for PyTorch's operators run `gpuinst profile --out DIR -- PROGRAM`"
            }
            By::Line => "no launch has a line or a stack; run the tool again with --stack",
            _ => return Ok(Vec::new()),
        };
        return Err(Error::Report(lack.into()));
    }
    let rank = |runs| Ranking::new(runs, totals, by, selection.sort);
    let rankings = programs::all(&totals.processes).into_iter().map(rank).collect::<Result<Vec<_>, _>>()?;
    let held = || Measure::all().filter(|&it| rankings.iter().any(|ranking| ranking.total.get(it).is_some()));
    match selection.sort.filter(|&wanted| !held().any(|it| it == wanted)) {
        Some(wanted @ (Measure::Errors | Measure::Warnings)) if by.is_by_caller() => {
            Err(Error::Report(format!("{wanted} are counted only for kernels; use --by kernel")))
        }
        Some(wanted) => Err(Error::Report(format!(
            "the results have no column {wanted}; {}, or sort by one of: {}",
            wanted.advice(),
            measure::names(held())
        ))),
        None => Ok(rankings),
    }
}

/// Whether `run` knows the operator or the line of any launch, if that is what the table is `by`.
pub fn can_rank(run: &ProcessTotals, by: By) -> bool {
    !by.is_by_caller() || run.tally.groups.keys().any(|nest| *nest != Nest::default())
}

impl<'a> Ranking<'a> {
    fn new(mut runs: Runs<'a>, totals: &'a Totals<'a>, by: By, sort: Option<Measure>) -> Result<Self, Error> {
        runs.sort_by_cached_key(|run| Reverse((run.header.timed, run.launches_in_ranges())));
        let (mut used, mut unused): (Runs, Runs) = runs.iter().partition(|run| can_rank(run, by));
        if used.is_empty() {
            std::mem::swap(&mut used, &mut unused);
        }
        let source =
            |measure| Some((measure, *used.iter().find(|run| run.tally.whole.get(measure).is_some())?));
        let sources = Vec::from_iter(Measure::all().filter_map(source));
        let mut total =
            sources.iter().fold(Figures::default(), |sum, (it, run)| sum.with(*it, run.tally.whole.get(*it)));
        let mut rows = rows::joined(&used, &sources, &totals.shared.nests, by);
        if !by.is_by_caller() {
            rows::count_findings(&used, &mut rows, &mut total)?;
        }
        let best = BEST_FIRST.into_iter().find(|&it| total.get(it) > Some(0)).unwrap_or(Measure::Launches);
        let sorted_by = sort.filter(|&it| total.get(it).is_some()).unwrap_or(best);
        rows.sort_by_key(|row| Reverse([sorted_by, best, Measure::Launches].map(|it| row.figures.get(it))));
        rows::shorten_names(&mut rows);
        let notes = notes(&used, &unused, by);
        Ok(Self { runs, by, sources, sorted_by, total, rows, notes })
    }

    pub fn columns(&self) -> Vec<Measure> {
        self.total.stored().collect()
    }

    /// The first `top` rows.
    pub fn top(&self, top: Option<usize>) -> &[Row<'a>] {
        &self.rows[..self.rows.len().min(top.unwrap_or(usize::MAX))]
    }

    fn source(&self, measure: Measure) -> Option<&'a ProcessTotals<'a>> {
        self.sources.iter().find(|source| source.0 == measure).map(|source| source.1)
    }

    /// The sums of the timed run, if that describes its GPUs.
    fn rating(&self) -> Option<&'a Rating> {
        let tally = &self.source(Measure::Time)?.tally;
        tally.gpus.iter().any(|gpu| gpu.attributes.is_some()).then_some(&tally.rating)
    }

    /// If the timed run has no counts: a kernel's FLOPs in another over its time, if it had as many launches in both.
    fn flop_rate(&self, row: &Row) -> Option<u64> {
        if self.rating().is_some_and(|it| it.counted > 0) {
            return row.rating.flops_per_second().map(|rate| rate as u64);
        }
        let launches = |measure| {
            let source = self.source(measure)?;
            row.parts.iter().find(|part| std::ptr::eq(part.0, source)).map(|part| part.1.sums.launches)
        };
        (launches(Measure::Flops)? == launches(Measure::Time)?).then_some(())?;
        let [flops, time_ns] = [Measure::Flops, Measure::Time].map(|it| row.figures.get(it).map(u128::from));
        (flops? * 1_000_000_000).checked_div(time_ns?)?.try_into().ok()
    }

    fn has_flop_rates(&self) -> bool {
        let can_join = !self.by.is_by_caller() && self.source(Measure::Flops).is_some();
        self.source(Measure::Time).is_some_and(|run| can_join || run.tally.rating.counted > 0)
    }

    fn times(&self) -> Option<Times<'a>> {
        let tally = &self.source(Measure::Time)?.tally;
        Some(Times {
            wall_ns: tally.wall_ns,
            paused_ns: tally.paused_ns,
            busy_ns: tally.busy_ns()?,
            gpus: &tally.gpus,
        })
    }
}

/// Says which runs are not in the table, which cover other launches than the first, and what was not timed.
fn notes(used: &Runs, unused: &Runs, by: By) -> Vec<String> {
    let lack = if by == By::Op { "NVTX ranges" } else { "lines or stacks" };
    let left_out = unused.iter().map(|run| format!("{} is left out: it stored no {lack}", run.header.tool));
    let (first, expected) = (&used[0].header.tool, used[0].launches_in_ranges());
    let others = used.iter().filter(|run| run.launches_in_ranges() != expected).map(|run| {
        let (tool, launches) = (&run.header.tool, plural(run.launches_in_ranges(), "launch", "launches"));
        format!("the columns of {tool} cover {launches}, and those of {first} {}", Grouped(expected))
    });
    let skipped =
        used.iter().filter(|run| run.header.timed).flat_map(|run| &run.account).flat_map(|it| &it.skipped);
    let untimed = skipped.map(|reason| reason.launches).reduce(u64::saturating_add);
    let untimed = untimed.map(|it| {
        format!("the time and the busy share leave out {}", plural(it, "skipped launch", "skipped launches"))
    });
    left_out.chain(others).chain(untimed).chain(on_counts(&used[0].tally)).collect()
}

/// Says which of a timed run's launches have no counts of their own, and where counting has changed the times.
fn on_counts(Tally { rating, gpus, .. }: &Tally) -> Vec<String> {
    let launches = |count| plural(count, "launch", "launches");
    let carried = format!(
        "the counts of {} were carried over from others with the same kernel, shape and arguments",
        launches(rating.carried)
    );
    let uncounted = format!(
        "FLOPs, bytes and rates leave out {} without counts; the launch summary says why",
        launches(rating.uncounted)
    );
    let paused = "the pauses for counting have left the GPU waiting; for the true wall time, profile more steps or \
                  use --set counts=off";
    let is_slowed = gpus.iter().any(|gpu| gpu.is_lower_bound);
    let cold = format!(
        "{} started with cold caches because of counting, which can add a few µs to each; --set counts=off avoids that",
        launches(rating.paused)
    );
    let is_cold = rating.paused > rating.counted.saturating_add(rating.uncounted) / 20;
    [
        (rating.carried > 0, carried),
        (rating.uncounted > 0, uncounted),
        (is_slowed, paused.into()),
        (is_cold, cold),
    ]
    .into_iter()
    .filter(|it| it.0)
    .map(|it| it.1)
    .collect()
}

#[derive(Serialize)]
struct Times<'a> {
    wall_ns: u64,
    paused_ns: u64,
    /// The mean of the GPUs.
    busy_ns: u64,
    gpus: &'a [Gpu],
}
