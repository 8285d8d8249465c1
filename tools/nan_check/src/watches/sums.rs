//! What atomics and bulk reductions add to memory.

use gpuinst_core::{Family, Instruction};

use crate::classes::Encoding;
use crate::code::Code;
use crate::flow::Flow;

/// The encodings in which `at` may add to global memory, if it is a bulk reduction.
pub fn tile_sums(at: &Instruction) -> Vec<Encoding> {
    match at.family() {
        Family::UBLKRED => Vec::from_iter(summed(at)),
        Family::UTMAREDG if at.opcode().has_modifier("ADD") => {
            Encoding::ALL.into_iter().filter(|it| it.format().is_some()).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether bulk reductions are read back. A warp that has given up registers may have too few for those probes, and
/// then nothing in its kernel would be checked.
pub fn checks_tile_sums(code: &Code) -> bool {
    code.instructions.iter().all(|at| at.family() != Family::USETMAXREG)
}

/// Whether it has a bulk reduction that is not read back for that reason.
pub fn has_unchecked_sums(code: &Code) -> bool {
    !checks_tile_sums(code) && code.instructions.iter().any(|at| !tile_sums(at).is_empty())
}

/// The encodings that the kernel both computes into shared memory and may add from there. In fp16, ordinary
/// numbers are large enough to overflow a sum, so announcing them would slow kernels that never add any.
pub fn announced(code: &Code, flow: &Flow) -> Vec<Encoding> {
    let added = Vec::from_iter(code.instructions.iter().flat_map(|at| tile_sums(at)));
    flow.encodings[flow.shared].iter().filter(|it| *it != Encoding::F16 && added.contains(it)).collect()
}

/// The encoding in which `at` adds to memory, if it is an atomic sum of floating-point numbers.
pub fn summed(at: &Instruction) -> Option<Encoding> {
    let names =
        [("F64", Encoding::F64), ("F32", Encoding::F32), ("F16", Encoding::F16), ("BF16", Encoding::Bf16)];
    let named = |modifier: &str| names.into_iter().find(|name| modifier.starts_with(name.0)).map(|it| it.1);
    at.opcode().modifiers().find_map(named).filter(|_| at.opcode().has_modifier("ADD"))
}
