//! Says where the warps of a launch stand when it makes no progress.

#![forbid(unsafe_code)]

mod report;
mod sites;

use std::collections::HashMap;
use std::time::Instant;

use gpuinst_checks::code;
use gpuinst_core::arg::{self, Wide};
use gpuinst_core::{
    Call, Context, ContextBuffer, Findings, Function, Init, Instruction, LaunchBuffer, Plan, Result,
};
use gpuinst_core::{Running, Tool, ToolOption, TypedOption};
use parking_lot::Mutex;

use self::probes::Warp;
use self::report::{Blocks, Verdict};
use self::sites::Site;

gpuinst_core::include_probes!();

/// Every `gpuinst::seat()` is below this.
const SEATS: usize = 16_384;

const TIMEOUT: TypedOption<f64> = TypedOption::new(
    "timeout",
    "3",
    "The seconds in which no warp of a launch starts or ends, after which it is reported",
);

/// Launches that make no progress, with their warps grouped by the barrier or the loop that each stands at.
#[gpuinst_core::tool]
#[derive(Default)]
struct HangCheck {
    findings: Findings,
    timeout: f64,
    warps: ContextBuffer<Warp>,
    /// Only its address is used, which tells launches apart.
    launch: LaunchBuffer<u64>,
    /// By the ids of the contexts, and the numbers of their launches.
    stalls: Mutex<HashMap<u64, HashMap<u64, Stall>>>,
}

/// A time in which a launch has had the same warps.
struct Stall {
    since: Instant,
    blocks: Blocks,
    /// The blocks in which no warp has moved.
    still: Vec<u32>,
    is_reported: bool,
}

impl Stall {
    fn new(blocks: Blocks) -> Self {
        Self { since: Instant::now(), still: blocks.keys().copied().collect(), blocks, is_reported: false }
    }

    fn continued(mut self, blocks: Blocks) -> Self {
        let warps = |blocks: &Blocks| Vec::from_iter(blocks.values().flatten().map(|it| (it.block, it.warp)));
        if warps(&blocks) != warps(&self.blocks) {
            return Self::new(blocks);
        }
        let positions =
            |warps: &[Warp]| Vec::from_iter(warps.iter().map(|it| (it.clock, it.site, it.barrier)));
        self.still.retain(|block| positions(&blocks[block]) == positions(&self.blocks[block]));
        Self { blocks, ..self }
    }
}

impl HangCheck {
    /// `held` is the address of the warp's entry, if it can keep that.
    fn call(&self, at: &Instruction, site: Site, held: Option<Wide>) -> Call {
        let (Self { warps, launch, .. }, number, mbarrier) = (self, at.id() as u32 + 1, || arg::address(0));
        let barrier =
            || code::words(at).into_iter().next().filter(|_| site == Site::Barrier).unwrap_or(0.into());
        match (site, held) {
            (Site::Arrival, Some(warp)) => probes::arrive(warp, mbarrier()).if_guard(),
            (Site::Arrival, None) => probes::arrive_in_seat(warps, mbarrier()).if_guard(),
            (Site::Mbarrier, Some(warp)) => probes::poll(warp, number, mbarrier()),
            (Site::Mbarrier, None) => probes::poll_in_seat(warps, launch, number, mbarrier()),
            (Site::Barrier, Some(warp)) => probes::wait(warp, number, barrier()).if_guard(),
            (_, Some(warp)) => probes::pass(warp, number),
            (Site::Barrier, None) => probes::wait_in_seat(warps, launch, number, barrier()).if_guard(),
            (_, None) => probes::wait_in_seat(warps, launch, number, 0),
        }
    }
}

impl Tool for HangCheck {
    fn options(&self) -> &'static [ToolOption] {
        &[TIMEOUT.option]
    }

    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        (self.findings, self.timeout) = (init.findings(), init.get(TIMEOUT)?);
        if !(self.timeout > 0.0 && self.timeout.is_finite()) {
            return Err(gpuinst_core::Error::msg("the option timeout must be a number of seconds above 0"));
        }
        init.watch_running_launches();
        Ok(())
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        context.alloc_managed(&self.warps, SEATS)
    }

    fn instrument_function(&self, kernel: &Function, plan: &mut Plan) -> Result<()> {
        let functions = kernel.kernel_functions().filter(|_| kernel.is_kernel());
        let sites = Vec::from_iter(functions.flat_map(|function| sites::of(&function)));
        // Without a loop or a wait, it cannot hang.
        if sites.is_empty() {
            return Ok(());
        }
        let mut held = None;
        let last = |[warp]: [Wide; 1]| probes::leave(held.insert(warp).clone());
        if !plan.around_warps([probes::enter(&self.warps, &self.launch)], last) {
            plan.at_entry(kernel, probes::enter_seat(&self.warps, &self.launch));
            plan.at_exit(kernel, probes::leave_seat(&self.warps));
        }
        sites.into_iter().for_each(|(at, site)| plan.before(at, self.call(at, site, held.clone())));
        Ok(())
    }

    fn at_running(&self, running: &Running) -> Result<()> {
        let mut by_launch = HashMap::<u64, Blocks>::new();
        let mut warps = running.context.read(&self.warps)?;
        warps.retain(|warp| warp.launch != 0);
        warps.sort_by_key(|warp| warp.warp);
        for warp in warps {
            by_launch.entry(warp.launch).or_default().entry(warp.block).or_default().push(warp);
        }
        let mut stalls = self.stalls.lock();
        let stalls = stalls.entry(running.context.id()).or_default();
        let mut earlier = std::mem::take(stalls);
        for launch in running.launches {
            let Some(blocks) = launch.address(&self.launch).and_then(|it| by_launch.remove(&it)) else {
                continue;
            };
            let mut stall = match earlier.remove(&launch.number()) {
                Some(stall) => stall.continued(blocks),
                None => Stall::new(blocks),
            };
            let seconds = stall.since.elapsed().as_secs_f64();
            let is_due = seconds >= self.timeout && !std::mem::replace(&mut stall.is_reported, true);
            if is_due || running.is_interrupted {
                let verdict = if running.is_interrupted {
                    Verdict::Interrupted
                } else {
                    Verdict::Stalled(&stall.still)
                };
                self.findings.add(report::finding(launch, &stall.blocks, verdict, seconds)?, 1);
            }
            stalls.insert(launch.number(), stall);
        }
        Ok(())
    }
}
