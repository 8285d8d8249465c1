//! Finds races in shared memory, and barriers that not all their threads reach.

#![forbid(unsafe_code)]

mod calls;
mod explain;
mod sites;

use gpuinst_checks::{BlockStates, Counted, NotModelled, PLACES};
use gpuinst_core::{Context, Findings, Finished, Function, Init, Output, Plan, Records};
use gpuinst_core::{Error, Family, Result, Starting, Tool};

use self::calls::Buffers;
use self::sites::Sites;

gpuinst_core::include_probes!();

/// The size of `Shadow` in racecheck.cu.
const UNIT_BYTES: usize = 24_832;

/// Races in shared memory, with both accesses, and barriers and warp collectives that not all their threads reach.
#[gpuinst_core::tool]
#[derive(Default)]
struct Racecheck {
    findings: Findings,
    buffers: Buffers,
    counted: Counted,
    not_modelled: NotModelled,
}

impl Tool for Racecheck {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.findings = init.findings();
        init.reuse_choices();
        init.open_channel(&self.buffers.hazards).bytes(1 << 20).readers(1);
        Ok(())
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        self.buffers.states.open(context, UNIT_BYTES)
    }

    /// Sites are numbered through the whole kernel, so its callees are planned with it.
    fn instrument_function(&self, kernel: &Function, plan: &mut Plan) -> Result<()> {
        if !kernel.is_kernel() {
            return Ok(());
        }
        // Without the arrivals of `tcgen05.commit`, accesses that are in order would look like races.
        if kernel.kernel_functions().flat_map(|it| it.instructions()).any(|at| at.family() == Family::UTCBAR)
        {
            return Err(Error::msg("the barriers of tensor memory are not modelled"));
        }
        self.not_modelled.note(kernel, sites::unmodelled(kernel));
        calls::plan(kernel, &Sites::of(kernel.kernel_functions())?, &self.buffers, plan)
    }

    fn at_launch(&self, launch: &mut Starting) -> Result<()> {
        self.buffers.states.reserve(launch);
        launch.reserve(&self.buffers.counts, PLACES + 1);
        Ok(())
    }

    fn at_records(&self, records: &Records) -> Result<()> {
        records.of(&self.buffers.hazards).try_for_each(|record| {
            let explain = || explain::explain(records, record.block, &record.value);
            // Without source lines, the unrolled copies of an access cannot be told from other accesses.
            let kernel = records.functions().next().expect("a launch has a kernel");
            let group = kernel.source(&kernel.instructions()[0])?.is_none().then_some(record.value.kind);
            self.counted.add((&self.findings, records, record.value.key), group, explain)
        })
    }

    fn after_launch(&self, launch: &Finished, _: &mut Output) -> Result<()> {
        let counts = launch.buffer(&self.buffers.counts);
        self.counted.finish(&self.findings, launch, counts.iter().map(|it| (it.key, it.times)));
        let met = launch.buffer(&self.buffers.gaps).pop().unwrap_or_default();
        if met.blocks > 0 {
            self.findings.add(BlockStates::shortage(launch), met.blocks.into());
        }
        let more = [
            (met.remote_blocks, sites::REMOTE),
            (met.long_blocks, "a warp's accesses after 4 million barriers"),
        ];
        self.not_modelled.count(launch, more.into_iter().filter(|it| it.0 > 0).map(|it| it.1));
        Ok(())
    }

    fn at_term(&self, out: &mut Output) -> Result<()> {
        self.not_modelled.report(out)
    }
}
