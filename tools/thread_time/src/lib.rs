//! Reports how long each thread, warp or block of a launch ran.

#![forbid(unsafe_code)]

mod cells;
mod region;
mod report;
mod times;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use gpuinst_core::trace::Subject;
use gpuinst_core::{
    ClockRate, Context, ContextBuffer, Error, Finished, Function, Init, Launch, LaunchBuffer,
};
use gpuinst_core::{
    LaunchSums, LaunchValue, Output, Plan, Result, Starting, Timed, Tool, ToolOption, Trace, TypedOption,
};

use crate::cells::Layout;
use crate::region::{Mark, Place, Region};

gpuinst_core::include_probes!();

/// The number of hardware warp slots, which `gpuinst::seat` indexes.
const SEATS: usize = 256 * 64;

const PER: TypedOption<Timed> = TypedOption::new("per", "warp", "Whether to time each thread, warp or block");
const FROM: TypedOption<Place> =
    TypedOption::new("from", "none", "Time only a region, which starts with this line: file.cu:12");
const TO: TypedOption<Place> = TypedOption::new("to", "none", "The line with which the region ends");
const TRACE: TypedOption<bool> = TypedOption::new(
    "trace",
    "false",
    "Store each thread's, warp's or block's time, for a table or timeline from gpuinst export",
);

/// The run time of each thread, warp or block: its range, percentiles and histogram, and the slowest.
#[gpuinst_core::tool]
#[derive(Default)]
struct ThreadTime {
    unit: Timed,
    region: Option<Region>,
    /// Whether any kernel has had the region's start, and its end.
    has_found: [AtomicBool; 2],
    trace: Option<Trace>,
    layout: LaunchValue<u32>,
    per_block: LaunchValue<u32>,
    cells: LaunchBuffer<probes::Class>,
    totals: LaunchSums<probes::Totals>,
    seats: ContextBuffer<probes::Seat>,
    visits: ContextBuffer<probes::Visits>,
    /// By the id of the context.
    rates: Mutex<BTreeMap<u64, ClockRate>>,
}

impl Tool for ThreadTime {
    fn options(&self) -> &'static [ToolOption] {
        &[PER.option, FROM.option, TO.option, TRACE.option, Trace::BLOCKS, Trace::BUFFER]
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.unit = init.get(PER)?;
        init.reuse_choices();
        self.region = match (init.get(FROM)?, init.get(TO)?) {
            (Place(Some(from)), Place(Some(to))) => Some(Region { from, to }),
            (Place(None), Place(None)) => None,
            _ => return Err(Error::msg("a region needs both of the options from and to")),
        };
        self.trace = init.get(TRACE)?.then(Trace::default);
        self.trace.iter().try_for_each(|trace| init.open_trace(trace))
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        let per_seat = if self.unit == Timed::Thread { 32 } else { 1 };
        context.alloc(&self.seats, SEATS)?;
        context.alloc(&self.visits, if self.region.is_some() { SEATS * per_seat } else { 1 })
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        // These come first, since a region may end at an exit.
        for (at, mark) in self.region.as_ref().map_or(Ok(Vec::new()), |region| region.marks(function))? {
            self.has_found[usize::from(mark != Mark::EnterBefore)].store(true, Ordering::Relaxed);
            match mark {
                Mark::EnterBefore => plan.before(at, probes::enter_region(&self.visits, &self.layout)),
                Mark::LeaveAfter => plan.after(at, probes::leave_region(&self.visits, &self.layout)),
                Mark::LeaveBefore => plan.before(at, probes::leave_region(&self.visits, &self.layout)),
            }
        }
        if function.is_kernel() && !self.time_in_registers(plan) {
            self.time_in_memory(function, plan);
        }
        Ok(())
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        // Its threads would each run many times, or never.
        if launch.is_conditional() {
            launch.skip();
        }
        let layout = self.layout(launch);
        launch.set(&self.layout, layout.bits());
        launch.set(&self.per_block, layout.per_block as u32);
        launch.reserve(&self.cells, layout.cells());
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        let (layout, mut cells) = (self.layout(launch), launch.buffer(&self.cells));
        // A kernel without an exit has no probe that takes them.
        cells.resize(layout.cells(), probes::Class::default());
        let totals = launch.sums(&self.totals).at(0).unwrap_or_default();
        // With a region, or with per-thread times, the classes' cycles do not give the clock rate.
        let (cycles, nanoseconds) = match totals.rated_cycles {
            0 => layout.sums(&cells),
            cycles => (cycles, totals.rated_nanoseconds),
        };
        let mut rates = self.rates.lock().unwrap_or_else(PoisonError::into_inner);
        let megahertz = rates.entry(launch.context_id()).or_default().update(cycles, nanoseconds);
        let visits = self.region.as_ref().map(|_| totals.visits);
        report::report(out, (self.unit, &layout), layout.read(&cells), megahertz, visits)
    }

    fn at_term(&self, _: &mut Output) -> Result<()> {
        let mut options = ["from", "to"].iter().zip(&self.has_found);
        match options.find(|(_, found)| self.region.is_some() && !found.load(Ordering::Relaxed)) {
            Some((name, _)) => Err(Error::msg(format!(
                "no kernel had an instruction at the place of the option {name}; source lines need nvcc -lineinfo"
            ))),
            None => Ok(()),
        }
    }
}

impl ThreadTime {
    fn layout(&self, launch: &Launch) -> Layout {
        Layout::new(self.unit, self.region.is_some(), launch.grid(), launch.block())
    }

    /// The fast path for whole-warp statistics. It keeps the start time in registers, if the engine has free ones.
    fn time_in_registers(&self, plan: &mut Plan) -> bool {
        let Self { cells, layout, per_block, .. } = self;
        let end = |[clock, both]: [_; 2]| probes::end_warp(clock, both, cells, layout, per_block);
        self.unit == Timed::Warp
            && self.region.is_none()
            && self.trace.is_none()
            && plan.around_warps([probes::read_clock(), probes::read_both()], end)
    }

    fn time_in_memory(&self, kernel: &Function, plan: &mut Plan) {
        let Self { seats, visits, cells, layout, .. } = self;
        plan.at_entry(kernel, probes::take_seat(seats, visits, layout));
        let (totals, has_region) = (self.totals.at(0), self.region.is_some());
        let exit = match &self.trace {
            None => probes::exit_threads(seats, visits, cells, layout, totals),
            Some(trace) => {
                let site =
                    plan.site(kernel, &kernel.instructions()[0], Subject::Run { of: self.unit, has_region });
                probes::exit_traced(seats, visits, cells, layout, totals, trace, site)
            }
        };
        plan.at_exit(kernel, exit);
    }
}
