//! Runs the original code from the memory that an instrumented launch started from, and compares what the two leave.
//!
//! The program's own call is the instrumented run, and the program keeps the result of an original one.

use anyhow::{Context as _, Error, Result};
use gpuinst_sass::AccessKind;

use super::Alone;
use super::own_kernels::COMPARE;
use super::snapshot::Snapshot;
use super::verdicts::{Difference, Verdict};
use crate::runtime::Runtime;

/// How often the original code must repeat its result before a difference is put down to the instrumentation.
const REPEATS: usize = 4;

impl Runtime {
    /// For a launch that has finished in its instrumented form.
    pub(super) fn verify(&self, alone: &Alone, before: &Snapshot) -> Result<Verdict> {
        let original = self.kernel_for(0, alone)?;
        let cells = self.scratch(alone, 16).context("the GPU has no room for the comparison")?;
        let kept = self.snapshot(alone, before.0.iter().map(|part| (part.original, part.bytes)))?;
        let (driver, stream) = (self.driver, alone.own_stream);
        let run_and_compare = || {
            let launched = before
                .restore(driver, stream)
                .and_then(|()| driver.launch_described(original, &alone.described, stream));
            if let Err(error) = launched {
                // The program still needs the result of one run.
                kept.restore(driver, stream)?;
                return Err(Error::new(error).context("the original code did not start"));
            }
            self.await_alone(alone).map_err(Error::msg)?;
            self.difference(alone, &kept, cells)
        };
        let Some(difference) = run_and_compare()? else { return Ok(Verdict::Equal) };
        kept.take(driver, stream)?;
        for _ in 0..REPEATS {
            if run_and_compare()?.is_some() {
                return Ok(Verdict::Unsteady);
            }
        }
        let mut accesses =
            alone.launch.prepared().0.code.kernel.instructions().iter().flat_map(|at| at.accesses());
        Ok(Verdict::Different { difference, has_atomics: accesses.any(|it| it.kind == AccessKind::Atomic) })
    }

    /// How the program's memory differs from its copy in `kept`. `compare.ptx` describes the two `cells`.
    fn difference(&self, alone: &Alone, kept: &Snapshot, cells: u64) -> Result<Option<Difference>> {
        let mut found = [0, u64::MAX];
        self.driver.write(cells, bytemuck::bytes_of(&found), alone.own_stream)?;
        for part in &kept.0 {
            self.launch_own(alone, &COMPARE, part.bytes, [part.original, part.copy, part.bytes, cells])?;
        }
        self.driver.read(cells, bytemuck::bytes_of_mut(&mut found), alone.own_stream)?;
        let [bytes, first] = found;
        Ok((bytes > 0).then_some(Difference { bytes, first }))
    }
}
