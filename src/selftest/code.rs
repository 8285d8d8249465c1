//! The self-test's code for one architecture, as it was compiled and as it is rewritten.

use anyhow::{Context, Result};
use gpuinst_core::launcher::verdict::Part;
use gpuinst_sass::probing::Probing;
use gpuinst_sass::{Arch, Changes, Counters, Cubin, Kernel, ProbeCode, ProbeVariables, Rewritten};

use super::cases::{self, Case};
use super::kernels::{Program, SUBROUTINES};

static KERNELS: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
static PROBES: &[&[u8]] = include!(concat!(env!("OUT_DIR"), "/probes.rs"));

const PARTS: [Part; 9] = {
    use Part::*;
    [Counters, Probes, FastPaths, WarpEnds, Calls, Copies, Matrices, TensorMemory, HandWritten]
};

pub struct Code {
    cubin: Cubin<'static>,
    /// A cubin with only [`SUBROUTINES`].
    hand_written: Vec<u8>,
    probes: Vec<ProbeCode>,
    is_portable: bool,
}

fn cubin(all: &[&'static [u8]], architecture: u32) -> Result<Cubin<'static>> {
    let found = all.iter().flat_map(|bytes| Cubin::parse(bytes)).find(|it| it.architecture() == architecture);
    found.with_context(|| format!("the self-test has no code for sm_{architecture}"))
}

impl Code {
    /// If it `is_portable`, sm_90 gets the sequences of the other architectures.
    pub fn new(arch: &'static Arch, is_portable: bool) -> Result<Self> {
        let (arch, probes) =
            (if is_portable { arch.portable() } else { arch }, [cubin(PROBES, arch.probes_of)?]);
        let read = |name| ProbeCode::read(arch, &probes, name, &ProbeVariables::default());
        let probes = cases::PROBES.into_iter().map(read).collect::<Result<_, _>>()?;
        let cubin = cubin(KERNELS, arch.number)?;
        let hand_written = Kernel::decode(&cubin, SUBROUTINES.0)?.as_if_hand_written(&cubin)?;
        Ok(Self { cubin, hand_written, probes, is_portable })
    }

    fn cubin_of(&self, kernel: &str) -> Result<Cubin<'_>> {
        Ok(if kernel == SUBROUTINES.0 { Cubin::parse(&self.hand_written)? } else { self.cubin.clone() })
    }

    /// Those whose instructions the architecture has.
    pub fn parts(&self) -> Vec<Part> {
        let exists = |program: &Program| self.cubin.kernel_names().any(|name| name == program.0);
        PARTS.into_iter().filter(|&part| cases::programs(part).iter().all(exists)).collect()
    }

    pub fn kernel(&self, program: Program) -> Result<Kernel> {
        let kernel = Kernel::decode(&self.cubin_of(program.0)?, program.0)?;
        Ok(if self.is_portable { kernel.portable() } else { kernel })
    }

    /// The probes add to the last slot, and each launch passes two words.
    pub fn rewrite(&self, kernel: &Kernel, case: &Case) -> Result<(Counters, Rewritten)> {
        let probing = &Probing { sum_slots: 1, launch_words: 2, ..case.probing.clone() };
        let counted =
            case.counting.into_iter().flat_map(|it| (0..kernel.instructions().len()).map(move |id| (id, it)));
        let counters = Counters::with_probes(kernel, counted, probing);
        let probes = Vec::from_iter(self.probes.iter().filter(|_| probing.all_calls().next().is_some()));
        // A kernel that adds to no sum starts in another way.
        let plain = &Probing { sum_slots: 0, ..probing.clone() };
        let probing = if probes.is_empty() { plain } else { probing };
        let changes = Changes { probing, probes: &probes, ..Changes::from(&counters) };
        let cubin = self.cubin_of(&kernel.info().name)?;
        let rewritten = gpuinst_sass::rewrite(&cubin, kernel, changes, case.strategy, &mut |_| None)?;
        Ok((counters, rewritten))
    }
}

#[cfg(test)]
mod tests {
    use gpuinst_sass::Statistics;

    use super::*;

    #[test]
    fn every_case_is_rewritten_for_every_architecture_and_reaches_each_kind_of_storage() {
        let portable = Arch::of(90).map(|arch| (arch, true));
        for (arch, is_portable) in Arch::all().iter().map(|arch| (arch, false)).chain(portable) {
            let (code, mut all) = (Code::new(arch, is_portable).unwrap(), Vec::new());
            let missing = usize::from(arch.number == 75) + usize::from(arch.number / 10 != 10);
            assert_eq!(code.parts().len(), PARTS.len() - missing, "{arch}");
            for part in code.parts() {
                for &program in cases::programs(part) {
                    let kernel = code.kernel(program).unwrap();
                    assert_eq!(kernel.is_hand_written(), part == Part::HandWritten, "{arch}, {}", program.0);
                    for case in cases::cases(part, &kernel, true).unwrap() {
                        let label = format!("{arch}, {}, {}", program.0, case.name);
                        all.push(code.rewrite(&kernel, &case).expect(&label).1);
                    }
                }
            }
            let has = |count: fn(Statistics) -> usize| all.iter().any(|it| count(it.statistics) > 0);
            assert!(
                has(|it| it.held)
                    && has(|it| it.direct)
                    && has(|it| it.spilled)
                    && has(|it| it.spilling_calls)
            );
            assert!(all.iter().any(|it| it.readout.needs_warps()), "{arch} has no converged path");
        }
    }
}
