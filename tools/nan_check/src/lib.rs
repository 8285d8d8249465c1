//! Finds the first cause of each NaN or infinity that a kernel makes and writes out.
//!
//! Before a kernel runs, `flow` works out how such a number can get from each instruction to global memory, and
//! `watches` puts probes where one can be made, dropped or stored. Warps skip those while their numbers are moderate
//! (`runs`). After a launch that stored one, `origins` follows the probes' marks back to where it was made, and
//! `causes` decides whether an earlier launch explains it.
//!
//! | Word | Meaning |
//! | --- | --- |
//! | class | NaN, plus infinity or minus infinity |
//! | watch | An instrumented place, with a number |
//! | marks | A watch's byte of flags in a launch: the classes that were made there, and those that were seen there |
//! | mask | The value that attention code puts in hidden positions: minus infinity, or the lowest finite number |
//! | answer | A constant NaN or infinity that a library function returns, as `logf(0)` does |
//! | deferred | An instruction that is too hot for its own probe. Its result is checked where it is used |
//! | run | Consecutive instructions whose probes a warp skips after one range test of their inputs |
//! | gap | An operation that the tool cannot judge |
//! | seat | A hardware warp slot, which indexes the buffer in which one probe leaves operands for the next |

#![forbid(unsafe_code)]

mod answers;
mod calls;
mod causes;
mod checks;
mod classes;
mod code;
mod conversions;
mod deferred;
mod describe;
mod flow;
mod gaps;
mod history;
mod interpreter;
mod marks;
mod origins;
mod ranges;
mod runs;
mod slow_paths;
#[cfg(test)]
mod tests;
mod values;
mod watches;

use std::hash::BuildHasher;

use gpuinst_core::{
    Context, Family, Findings, Finished, Function, Init, Instruction, Output, Plan, Result, Tool,
};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use self::calls::{Buffers, Calls};
use self::causes::Causes;
use self::code::Code;
use self::gaps::{Gap, Gaps};
use self::history::Visit;
use self::marks::Marks;
use self::origins::{Origins, Tracer};
use self::values::Values;

gpuinst_core::include_probes!();

/// The analyses of so many kernels are kept.
const MOST_TRACERS: usize = 256;

/// The first cause of each NaN or infinity that a kernel makes and writes out, with its operands.
#[gpuinst_core::tool]
#[derive(Default)]
struct NanCheck {
    findings: Findings,
    buffers: Buffers,
    /// For the kernels that have made a NaN or an infinity, by a hash of their code.
    tracers: Mutex<FxHashMap<u64, Tracer>>,
    causes: Mutex<Causes>,
    gaps: Mutex<Gaps>,
    /// By a kernel's mangled name, the gaps that its code shows.
    gaps_of_code: Mutex<FxHashMap<String, Vec<Gap>>>,
}

impl Tool for NanCheck {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        self.findings = init.findings();
        init.keep_arguments();
        Ok(())
    }

    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        context.alloc(&self.buffers.seats, calls::KEPT)
    }

    /// Values cross calls, so the callees are planned together with their kernel.
    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        if !function.is_kernel() {
            return Ok(());
        }
        let code = Code::new(function.kernel_functions());
        let is_unchecked =
            |at: &&Instruction| at.family() == Family::QMMA || at.family().is_tensor_memory_mma();
        let product = code.instructions.iter().any(is_unchecked).then_some(Gap::Product);
        let gaps = Vec::from_iter(
            watches::has_unchecked_sums(&code).then_some(Gap::TileSum).into_iter().chain(product),
        );
        if !gaps.is_empty() {
            self.gaps_of_code.lock().insert(function.mangled_name().into(), gaps);
        }
        let values = Values::new(&code);
        let (watches, checks) = watches::choose(&code, &values);
        let calls = Calls::new(&self.buffers, &watches);
        for (&id, checks) in &checks {
            checks.iter().for_each(|check| calls.plan(plan, code.instructions[id], check));
            calls.plan_tests(plan, code.instructions[id], checks);
        }
        for block in code.blocks.iter().filter(|block| checks.range(block.ids.clone()).next().is_some()) {
            for run in runs::of(&code, &values, block.ids.clone(), &checks) {
                plan.shortcut(code.slice(run.ids.clone()), run.bounds());
            }
        }
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, _: &mut Output) -> Result<()> {
        // Without its arguments, less of what a launch makes can be put down to an earlier one.
        let pointers = history::pointers(&launch.kept_arguments());
        let buffer = launch.buffer(&self.buffers.marks);
        let of_code = self.gaps_of_code.lock().get(launch.mangled_name()).cloned().unwrap_or_default();
        for gap in Gap::among(marks::gaps(&buffer)).chain(of_code) {
            self.gaps.lock().add(gap, launch.name(), &self.findings);
        }
        let marks = Marks::new(&buffer, || launch.buffer(&self.buffers.samples));
        let origins = self.trace(launch, &marks);
        let visit = Visit::new(pointers, marks.written, marks.addresses, origins.has_read_nan);
        if buffer.is_empty() {
            self.causes.lock().add_copy(&visit);
        } else if !marks.written.is_empty() {
            self.causes.lock().add(launch, &visit, &origins.all, &self.findings)?;
        }
        Ok(())
    }

    fn at_term(&self, _: &mut Output) -> Result<()> {
        self.causes.lock().conclude(&self.findings);
        Ok(())
    }
}

impl NanCheck {
    /// Few kernels ever need their analysis again, so it is made anew for those that do.
    fn trace(&self, launch: &Finished, marks: &Marks) -> Origins {
        if marks.each.iter().all(|mark| mark.made().is_empty()) {
            return Origins::default();
        }
        let bits = launch.functions().flat_map(|function| function.instructions()).map(|at| at.bits());
        let key = FxBuildHasher.hash_one((launch.mangled_name(), Vec::from_iter(bits)));
        let mut tracers = self.tracers.lock();
        if tracers.len() >= MOST_TRACERS && !tracers.contains_key(&key) {
            tracers.clear();
        }
        tracers.entry(key).or_insert_with(|| Tracer::new(&Code::new(launch.functions()))).trace(marks)
    }
}
