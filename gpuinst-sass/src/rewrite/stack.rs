//! Gives added code a stack pointer in a kernel that has none. It is a uniform register, since such a kernel may use every
//! general one.

use super::scratch::Scratch;
use crate::arch::{Scheduler, Word};
use crate::types::Refusal;

/// Reserves that register if the kernel needs one and can spare it, and has the `prologue` fill it.
pub fn load_pointer(scratch: &mut Scratch, prologue: &mut Vec<Word>) -> Result<(), Refusal> {
    let arch = scratch.kernel.arch();
    if scratch.has_stack_pointer && arch.features.shares_stack_pointer || scratch.kernel.uses_stack() {
        return Ok(());
    }
    let Some(register) = scratch.reserve_uniform_pair() else { return Ok(()) };
    (scratch.stack_pointer, scratch.has_stack_pointer) = (register, true);
    let mut code = Scheduler::new(arch, 0);
    code.push(arch.load_stack_pointer(register));
    prologue.extend(code.finish()?);
    Ok(())
}
