//! The runs that `thread_time` has traced, gathered for each launch.

mod perfetto;
mod table;

use std::sync::Arc;

use anyhow::{Context, Result};
use gpuinst_results::record;
use gpuinst_results::trace::{ClockRate, Event, Run, Subject, Timed};
use rustc_hash::FxHashMap;

pub use self::perfetto::Perfetto;
pub use self::table::Rows;
use super::walk::{Ended, Exporter, Traced, Uploaded};

/// One format for whole launches.
pub trait Timings {
    fn launch(&mut self, launch: &Timing) -> Result<()>;
    fn finish(self) -> Result<()>;
}

/// A launch with at least one run.
pub struct Timing<'a> {
    pub of: &'a Traced,
    pub unit: Timed,
    pub has_region: bool,
    /// 0 if it is not known.
    pub megahertz: u64,
    /// By block, warp and lowest lane. Their timers count from the start of the export's first.
    pub runs: &'a [Run],
}

impl Timing<'_> {
    /// The runs of each block.
    pub fn blocks(&self) -> impl Iterator<Item = &[Run]> {
        self.runs.chunk_by(|a, b| a.block == b.block)
    }

    /// One run from the first start among `parts` to their last end. Its time in a region is their longest.
    pub fn whole(&self, parts: &[Run]) -> Run {
        let widen = |[start, end]: [u64; 2], [first, last]: [u64; 2]| [start.min(first), end.max(last)];
        parts[1..].iter().fold(parts[0], |whole, part| {
            let (clock, timer) = (widen(whole.clock, part.clock), widen(whole.timer, part.timer));
            let longer = if part.cycles > whole.cycles { *part } else { whole };
            match self.has_region {
                true => record!(Run { clock, timer, ..longer }),
                false => record!(Run { clock, timer, cycles: clock[1] - clock[0], ..whole }),
            }
        })
    }
}

fn runs<'e>(of: &Traced, events: impl Iterator<Item = Event<'e>>) -> impl Iterator<Item = Result<Run>> {
    let damaged = || format!("{}: launch {} has a run that is damaged", of.process, of.launch.number);
    let events = events.filter(|event| matches!(of.site(event).subject, Subject::Run { .. }));
    events.map(move |event| Run::of(&event).with_context(damaged))
}

/// A first pass, which finds when the earliest run started.
pub struct Origin<'a>(pub &'a mut Option<u64>);

impl Exporter for Origin<'_> {
    fn events<'e>(&mut self, of: &Traced, events: impl Iterator<Item = Event<'e>>) -> Result<()> {
        for run in runs(of, events) {
            *self.0 = Some(run?.timer[0].min(self.0.unwrap_or(u64::MAX)));
        }
        Ok(())
    }

    fn end(&mut self, _: Ended) -> Result<()> {
        Ok(())
    }

    fn upload(&mut self, _: Uploaded) -> Result<()> {
        Ok(())
    }

    fn finish(self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// Keeps the runs of a launch until it ends.
pub struct Gathered<T> {
    format: T,
    origin: u64,
    /// By the launch's number.
    running: FxHashMap<u64, Vec<Run>>,
    /// By process and context.
    rates: FxHashMap<(Arc<str>, u64), ClockRate>,
}

impl<T> Gathered<T> {
    pub fn new(format: T, origin: u64) -> Self {
        Self { format, origin, running: FxHashMap::default(), rates: FxHashMap::default() }
    }
}

impl<T: Timings> Exporter for Gathered<T> {
    fn events<'e>(&mut self, of: &Traced, events: impl Iterator<Item = Event<'e>>) -> Result<()> {
        let gathered = self.running.entry(of.launch.number).or_default();
        for run in runs(of, events) {
            let run = run?;
            let timer = run.timer.map(|time| time.saturating_sub(self.origin));
            gathered.push(record!(Run { timer, ..run }));
        }
        Ok(())
    }

    fn end(&mut self, Ended { of, .. }: Ended) -> Result<()> {
        let mut runs = self.running.remove(&of.launch.number).unwrap_or_default();
        let subject = of.kernel.sites.iter().find_map(|site| match site.subject {
            Subject::Run { of, has_region } => Some((of, has_region)),
            _ => None,
        });
        let Some((unit, has_region)) = subject.filter(|_| !runs.is_empty()) else { return Ok(()) };
        runs.sort_unstable_by_key(|run| (run.block, run.warp, run.lanes.trailing_zeros()));
        let sum = |span: fn(&Run) -> [u64; 2]| {
            runs.iter().map(span).map(|[start, end]| end - start).fold(0, u64::saturating_add)
        };
        let rate = self.rates.entry((of.process.clone(), of.launch.context)).or_default();
        let megahertz = rate.update(sum(|run| run.clock), sum(|run| run.timer));
        self.format.launch(&Timing { of: &of, unit, has_region, megahertz, runs: &runs })
    }

    fn upload(&mut self, _: Uploaded) -> Result<()> {
        Ok(())
    }

    fn finish(self) -> Result<Vec<String>> {
        self.format.finish().map(|()| Vec::new())
    }
}
