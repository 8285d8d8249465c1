//! Code that follows all the rest of a section: called probes, and the stubs that GPUs before sm_90 need.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::edits::clear_last_reuse;
use crate::arch::{Arch, Op, Word};
use crate::types::{Guard, Refusal};

/// Adds each of the `bodies` that added code calls. `places` has the indices of the kernel's own instructions.
pub fn add_probes(
    arch: &Arch,
    code: &mut Vec<Word>,
    places: &[usize],
    bodies: &[Vec<Word>],
) -> Result<(), Refusal> {
    let mut starts = FxHashMap::default();
    for at in 0..code.len() {
        if !arch.has_form(code[at], Op::Call) || places.binary_search(&at).is_ok() {
            continue;
        }
        let index = arch.branches.target(code[at], 0).unwrap_or(0) as usize / Word::SIZE;
        if let Entry::Vacant(start) = starts.entry(index) {
            start.insert(code.len());
            for &word in &bodies[index] {
                // Without a `LEPC` for it, the return address is an offset in the section.
                let is_absolute = !arch.features.return_address && arch.branches.target(word, 0).is_none();
                code.push(match arch.branches.relative(word).filter(|_| is_absolute) {
                    Some(relative) => arch.retarget(relative, code.len(), 0)?,
                    None => word,
                });
            }
        }
        code[at] = arch.retarget(code[at], at, starts[&index])?;
        if !arch.features.return_address {
            let set = code[..at].iter_mut().rfind(|word| arch.has_form(**word, Op::Set(0, 0)));
            let set = set.expect("a call follows the setting of its return address");
            *set = set.with_field(Word::IMMEDIATE, ((at + 1) * Word::SIZE) as u32);
        }
    }
    Ok(())
}

/// The program makes a return address by adding a constant, `distance` words, to what the `LEPC` at `place` gives.
/// So that runs in a stub, which has a branch to `back` at the same distance.
pub fn move_own_address(
    arch: &Arch,
    code: &mut Vec<Word>,
    place: usize,
    distance: usize,
    back: usize,
) -> Result<(), Refusal> {
    let (lepc, start, branch) = (code[place], code.len(), arch.single(Op::Branch));
    clear_last_reuse(&mut code[..place]);
    code[place] = arch.retarget(branch.no_sooner_than(lepc), place, start)?;
    code.extend([lepc, arch.retarget(branch, start + 1, place + 1)?]);
    code.resize(start + distance, arch.single(Op::Nop));
    code.push(arch.retarget(branch, start + distance, back)?);
    Ok(())
}

/// Where ptxas limits how far a conditional branch goes back, a longer one leads on to an unconditional one.
pub fn shorten_loops(arch: &Arch, code: &mut Vec<Word>) -> Result<(), Refusal> {
    let Some(longest) = arch.features.longest_loop else { return Ok(()) };
    let branches = [Op::Branch, Op::BranchIfUniform(Guard::on(0))];
    for at in longest..code.len() {
        let word = code[at];
        if !branches.iter().any(|&op| arch.has_form(word, op)) || !arch.branches.is_conditional(word) {
            continue;
        }
        let target = arch.branches.target(word, (at * Word::SIZE) as u32).unwrap_or(0) as usize / Word::SIZE;
        if target + longest <= at {
            code[at] = arch.retarget(word, at, code.len())?;
            code.push(arch.retarget(arch.single(Op::Branch), code.len(), target)?);
        }
    }
    Ok(())
}
