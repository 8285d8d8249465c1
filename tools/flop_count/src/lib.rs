//! Counts the floating-point operations of each launch.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use gpuinst_core::{Counting, Finished, Function, Init, Instruction, Output, Plan, Result, Tool, Unit};

const ACTIVE_THREADS: Counting = Counting { unit: Unit::Threads, exclude_predicated_off: true };

/// The floating-point operations that were executed, by unit and precision.
#[gpuinst_core::tool]
#[derive(Default)]
struct FlopCount;

impl Tool for FlopCount {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.reuse_tables();
        Ok(())
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        count(function, plan);
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        report(launch, out)
    }
}

/// Plans the counts that [`report`] needs.
pub fn count(function: &Function, plan: &mut Plan) {
    let arithmetic = function.instructions().iter().filter(|at| at.flops().is_some() || is_unsized(at));
    arithmetic.for_each(|at| plan.count_as(at, ACTIVE_THREADS));
}

/// The shape of a product in tensor memory is in a register.
fn is_unsized(at: &Instruction) -> bool {
    at.family().is_tensor_memory_mma()
}

/// Reports the table `flops`, and the table `uncounted` if that leaves out any products.
pub fn report(launch: &Finished, out: &mut Output) -> Result<()> {
    let mut sums = BTreeMap::<_, u64>::new();
    for (flops, threads) in launch.counts_as(ACTIVE_THREADS).by(|at| at.flops()) {
        let Some(flops) = flops else { continue };
        *sums.entry((flops.is_tensor, flops.precision)).or_default() += threads * u64::from(flops.per_thread);
    }
    let rows = sums.into_iter().map(|((is_tensor, precision), sum)| {
        vec![if is_tensor { "tensor" } else { "scalar" }.into(), precision.as_str().into(), sum.into()]
    });
    let products = launch.counts_as(ACTIVE_THREADS).iter().filter(|it| is_unsized(it.0)).map(|it| it.1);
    if let threads @ 1.. = products.sum::<u64>() {
        out.table("uncounted", &[], &["tensor_memory_products"], [vec![threads.div_ceil(32).into()]])?;
    }
    out.table("flops", &["unit", "precision"], &["flops"], rows)
}
