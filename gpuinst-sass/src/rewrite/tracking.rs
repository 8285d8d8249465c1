//! Edits the kernel's own instructions so that added code can wait for them.

use crate::analysis::Kernel;
use crate::arch::{ALL_SCOREBOARDS, PT, SCOREBOARDS, Word};
use crate::types::{Family, Guard, Refusal};

/// Which instructions get a scoreboard that ptxas left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tracking {
    /// Only the load of the stack pointer, which a kernel without a stack never waits for.
    StackPointer,
    /// Every load and store. That frees more registers, but may make the kernel's own waits longer.
    Everything,
}

/// The kernel's words as they will be encoded, with those at the ids in `removed` switched off.
///
/// A call that `may_diverge` saves and restores uniform registers, so it must be able to wait for the bulk copies
/// that read them.
pub fn prepare(
    kernel: &Kernel,
    tracking: Tracking,
    removed: &[usize],
    may_diverge: bool,
) -> Result<Vec<Word>, Refusal> {
    let (arch, instructions) = (kernel.arch(), kernel.instructions());
    let mut words: Vec<Word> = instructions.iter().map(|instruction| instruction.word).collect();
    let scoreboard = scoreboards_by_use(&words)[0];
    for (id, word) in words.iter_mut().enumerate() {
        let is_copy = may_diverge && instructions[id].opcode().as_str().starts_with('U');
        if tracking == Tracking::Everything || is_copy || id == 0 && kernel.loads_stack_pointer() {
            *word = arch.tracked(*word, scoreboard);
        }
    }
    for &id in removed {
        if instructions[id].family() == Family::USETMAXREG {
            return Err(
                instructions[id].refuse("cannot be removed, because it decides which registers exist")
            );
        }
        // The program may rely on an earlier load having arrived when this one has.
        words[id] = words[id].guarded(Guard::on(PT).inverse()).wait(ALL_SCOREBOARDS).without_reuse();
        if let Some(before) = id.checked_sub(1) {
            words[before] = arch.before_wait(words[before]).without_reuse();
        }
    }
    Ok(words)
}

/// The scoreboards, from the one that the code uses least to the one that it uses most.
pub fn scoreboards_by_use(words: &[Word]) -> Vec<u8> {
    let mut uses = [0; SCOREBOARDS as usize];
    for scoreboard in words.iter().flat_map(|word| word.scoreboards()) {
        uses[usize::from(scoreboard)] += 1;
    }
    let mut order: Vec<u8> = (0..SCOREBOARDS).rev().collect();
    order.sort_by_key(|&scoreboard| uses[usize::from(scoreboard)]);
    order
}
