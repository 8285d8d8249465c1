//! Turns a callable probe into code that can be inlined.

use crate::arch::{ALL_SCOREBOARDS, Arch, Flow, Op, STACK_POINTER, Word};
use crate::decode::{Access, AccessKind, Instruction, Space};
use crate::types::Family::{self, *};
use crate::types::{Guard, Refusal, RegisterSet};

/// The most instructions that are given a guard in place of a branch around them.
const MAX_GUARDED: usize = 24;
/// What may be among them. A guarded `R2UR` must be dropped later, since it does not belong to one thread.
const GUARDED: &[Family] = &[
    ATOMG, BREV, FLO, HFMA2, IADD, IADD3, IMAD, LDC, LDG, LEA, LOP3, MOV, POPC, PRMT, R2UR, RED, REDG, S2R,
    SEL, SHF, STG, VIADD,
];
/// Each exit gets a copy of an ending, so a longer probe is called as at any other place.
const MAX_ENDING: usize = 256;

/// Turns returns into branches to a last `NOP`, which waits for everything.
pub fn inline(arch: &Arch, code: &[Instruction]) -> Result<Vec<Word>, Refusal> {
    let end = code.len()
        - usize::from(code.last().is_some_and(|it| it.flow == Flow::Return && !it.is_conditional()));
    let change = |it: &Instruction| match it.flow {
        Flow::Return => arch.retarget(arch.single_for(Op::Branch, it.word), it.id(), end),
        _ => Ok(it.word),
    };
    let mut words = code[..end].iter().map(change).collect::<Result<Vec<_>, _>>()?;
    if let Some(last) = words.last_mut() {
        *last = arch.before_wait(*last);
    }
    words.push(arch.single(Op::Wait).wait(ALL_SCOREBOARDS));
    Ok(words)
}

/// The inlined `body` with guards in place of its branches, if each is that of a short `if` with no other inside.
///
/// In most probes one lane adds to memory in such an `if`. ptxas keeps the branch in a callable function, although
/// diverging and reconverging cost more than all the rest.
pub fn if_converted(arch: &Arch, body: &[Word]) -> Option<Vec<Word>> {
    let code = Instruction::decode_all(arch, body).ok()?;
    // From there on no instruction relies on the stall of one that goes.
    let is_over =
        |at: &Instruction| code[at.id()..].iter().all(|it| matches!(it.family(), BRA | BSYNC | NOP));
    // The guard of the latest `if`, and the id at which that ends.
    let mut open: Option<(Guard, usize)> = None;
    let change = |at: &Instruction| {
        open.take_if(|&mut (_, end)| end <= at.id());
        let (word, nothing) = (at.word, arch.single(Op::Nop).in_place_of(at.word));
        let is_plain = at.opcode().as_str() == "BRA" && arch.has_form(word, Op::Branch);
        let target = at.target().filter(|_| is_plain).map(|to| to as usize / Word::SIZE);
        match (at.family(), target, open) {
            (BSSY, ..) => Some(nothing),
            (BMOV, ..) if arch.has_form(word, Op::ClearBarrier(0)) && at.writes().is_empty() => Some(nothing),
            (BSYNC, ..) => {
                Some(if is_over(at) { arch.single(Op::Wait).wait(word.wait_mask()) } else { nothing })
            }
            // ptxas leaves a branch to the very next instruction ahead of the end.
            (_, Some(end), _) if end == at.id() + 1 => {
                Some(if is_over(at) { arch.single(Op::Nop).wait(word.wait_mask()) } else { nothing })
            }
            (_, Some(end), None) if (at.id() + 1..=at.id() + MAX_GUARDED).contains(&end) => {
                open = Some((at.guard().filter(|_| at.conditions().len() == 1)?.inverse(), end));
                Some(nothing)
            }
            _ if at.flow != Flow::Next => None,
            (_, _, None) | (NOP, ..) => Some(word),
            // What sets a uniform register can always run, if nothing after the end reads that.
            (LDCU | ULDC | UMOV, _, Some((_, end))) => {
                let step = |live, it: &Instruction| {
                    it.reads() | if it.guard().is_some() { live } else { live - it.writes() }
                };
                (code.get(end..)?.iter().rfold(RegisterSet::EMPTY, step) & at.writes())
                    .is_empty()
                    .then_some(word)
            }
            (_, _, Some((guard, _))) if at.guard().is_some() || at.writes().contains(guard.predicate) => None,
            (family, _, Some((guard, _))) => GUARDED.contains(&family).then(|| word.guarded(guard)),
        }
    };
    code.iter().map(change).collect()
}

/// The probe as the last code that a warp runs: with exits for its returns, and without its convergence barriers or
/// what only restores registers. Also says whether it still has a frame.
///
/// One thread is left by then, with no others to wait for. Until it exits, the SM cannot start the next block.
pub fn as_ending(arch: &Arch, words: &[Word]) -> Option<(Vec<Word>, bool)> {
    let code = Instruction::decode_all(arch, words).ok()?;
    if code.len() > MAX_ENDING || code.iter().any(|it| matches!(it.flow, Flow::Call | Flow::JumpIndirect)) {
        return None;
    }
    // Whether nothing happens from each word on. Only a branch forwards can be known to lead there.
    let (mut is_over, mut ended) = (vec![false; code.len() + 1], words.to_vec());
    for (at, instruction) in code.iter().enumerate().rev() {
        let is_plain = instruction.opcode().as_str() == "BRA" && arch.has_form(words[at], Op::Branch);
        let target =
            instruction.target().filter(|_| is_plain).and_then(|to| is_over.get(to as usize / Word::SIZE));
        let leaves = instruction.flow == Flow::Return || target == Some(&true);
        let is_barrier = matches!(instruction.family(), BSSY | BSYNC | BREAK);
        let restores = is_barrier || matches!(instruction.family(), IADD | IADD3 | LDL | VIADD);
        is_over[at] = if leaves { !instruction.is_conditional() } else { restores && is_over[at + 1] };
        if is_over[at] {
            ended[at] = arch.single(Op::Exit);
        } else if leaves {
            ended[at] = arch.single_for(Op::Exit, words[at]).in_place_of(words[at]);
        } else if is_barrier {
            ended[at] = arch.single(Op::Nop).in_place_of(words[at]);
        }
    }

    // What is saved at the start is never loaded, unless the stack has another use.
    let is_own =
        |it: &Access| it.space == Space::Constant || (it.space, it.kind) == (Space::Local, AccessKind::Store);
    let start = code.iter().take_while(|it| it.flow == Flow::Next && it.accesses().iter().all(is_own));
    let start =
        code.iter().filter_map(|it| Some(it.target()? as usize / Word::SIZE)).fold(start.count(), usize::min);
    let uses_stack = |it: &&Instruction| !is_over[it.id()] && it.reads().contains(STACK_POINTER);
    let saves =
        |it: &Instruction| it.id() < start && (it.family() == STL || it.writes() == STACK_POINTER.into());
    let has_frame = !code.iter().filter(uses_stack).all(saves);
    for it in code.iter().filter(uses_stack).filter(|_| !has_frame) {
        ended[it.id()] = arch.single(Op::Nop).in_place_of(it.word);
    }
    Some(([arch.without_nops(&ended[..start]), ended[start..].into()].concat(), has_frame))
}
