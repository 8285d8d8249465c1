//! Runs the original code from the memory that an instrumented launch started from, and compares what the two leave.
//!
//! The program's own call is the instrumented run, and the program keeps the result of an original one.

use anyhow::{Context as _, Error, Result};
use gpuinst_sass::AccessKind;

use super::verdicts::{Difference, Verdict};
use crate::ext::isolation::exclusive::Exclusive;
use crate::ext::isolation::own_kernels::OwnKernel;
use crate::ext::isolation::snapshot::Snapshot;
use crate::interface::Backend;

/// How often the original code must repeat its result before a difference is put down to the instrumentation.
const REPEATS: usize = 4;
const COMPARE: OwnKernel = OwnKernel { name: "gpuinst_compare", ptx: include_str!("compare.ptx") };

/// For a launch that has finished in its instrumented form.
pub fn verify(engine: &dyn Backend, exclusive: &Exclusive, before: &Snapshot) -> Result<Verdict> {
    let &Exclusive { driver, ref launch, ref code, ref params, own_stream: stream, .. } = exclusive;
    let original = engine.kernel_for_run(0, &launch.kernel.target, code)?;
    let cells = exclusive.scratch(16).context("the GPU has no room for the comparison")?;
    let kept = Snapshot::new(exclusive, before.0.iter().map(|part| (part.original, part.bytes)))?;
    let run_and_compare = || {
        let launch = |()| engine.launch_again(driver, (original, params, stream), Box::new(|| None));
        if let Err(error) = before.restore(driver, stream).and_then(launch) {
            // The program still needs the result of one run.
            kept.restore(driver, stream)?;
            return Err(Error::new(error).context("the original code did not start"));
        }
        exclusive.wait()?;
        difference(exclusive, &kept, cells)
    };
    let Some(difference) = run_and_compare()? else { return Ok(Verdict::Equal) };
    kept.take(driver, stream)?;
    for _ in 0..REPEATS {
        if run_and_compare()?.is_some() {
            return Ok(Verdict::Unsteady);
        }
    }
    let mut accesses = code.kernel.instructions().iter().flat_map(|at| at.accesses());
    Ok(Verdict::Different { difference, has_atomics: accesses.any(|it| it.kind == AccessKind::Atomic) })
}

/// How the program's memory differs from its copy in `kept`. `compare.ptx` describes the two `cells`.
fn difference(exclusive: &Exclusive, kept: &Snapshot, cells: u64) -> Result<Option<Difference>> {
    let mut found = [0, u64::MAX];
    exclusive.driver.write(cells, bytemuck::bytes_of(&found), exclusive.own_stream)?;
    for part in &kept.0 {
        exclusive.launch_own(&COMPARE, part.bytes, [part.original, part.copy, part.bytes, cells])?;
    }
    exclusive.driver.read(cells, bytemuck::bytes_of_mut(&mut found), exclusive.own_stream)?;
    let [bytes, first] = found;
    Ok((bytes > 0).then_some(Difference { bytes, first }))
}
