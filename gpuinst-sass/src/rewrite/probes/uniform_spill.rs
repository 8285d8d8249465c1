//! Makes a probe restore the uniform registers that it writes, before each place where its threads may wait.
//!
//! Uniform registers belong to the warp. At a branch or a barrier the hardware may switch to other threads
//! of the warp, which need the program's values there and may change them. ptxas keeps no value of a
//! callable function in one across such a place, so it is enough to save and restore within each block.

use std::collections::BTreeMap;

use super::frame::Frame;
use super::link::Linked;
use crate::arch::{ALL_SCOREBOARDS, Arch, Flow, Op, STACK_POINTER, Scheduler, Word};
use crate::decode::Instruction;
use crate::types::{Register, RegisterSet};

/// The probe's general and uniform register through which values go to the stack and back.
const SCRATCH: [u8; 2] = [4, 4];

/// `None` if it writes no uniform register, or if a block cannot be treated on its own.
pub fn add_spills(arch: &'static Arch, linked: &Linked) -> Option<Linked> {
    // A probe's threads are converged wherever it tests a mask for that, so `BRA.CONV` is always taken and `BRA.DIV` never.
    let without_mask = |at: &Instruction| match (at.opcode().as_str(), at.target()) {
        _ if (at.reads() & RegisterSet::UNIFORM).is_empty() => Ok(at.word),
        ("BRA.CONV", Some(to)) => arch.retarget(
            arch.single_for(Op::Branch, at.word).in_place_of(at.word),
            at.id(),
            to as usize / Word::SIZE,
        ),
        ("BRA.DIV", _) => Ok(arch.single(Op::Nop).in_place_of(at.word)),
        _ => Ok(at.word),
    };
    let words =
        Instruction::decode_all(arch, &linked.words).ok()?.iter().map(without_mask).collect::<Result<_, _>>();
    let linked = &Linked { words: words.ok()?, return_addresses: linked.return_addresses.clone(), ..*linked };
    let code = Instruction::decode_all(arch, &linked.words).ok()?;
    // A `switch` relies on the distances to its cases.
    code.iter().all(|instruction| instruction.flow != Flow::JumpIndirect).then_some(())?;
    let is_reached = reached(&code);
    let branches = code.iter().filter(|it| it.flow != Flow::Next && is_reached[it.id()]);
    let targets = Vec::from_iter(branches.filter_map(Instruction::target));
    let is_user = |it: &Instruction| {
        is_reached[it.id()] && !((it.reads() | it.writes()) & RegisterSet::PER_WARP).is_empty()
    };

    let (mut before, mut after, mut depth) = (BTreeMap::new(), BTreeMap::new(), 0);
    for block in code.chunk_by(|a, b| a.flow == Flow::Next && !targets.contains(&b.offset())) {
        let Some((first, last)) = block.iter().position(is_user).zip(block.iter().rposition(is_user)) else {
            continue;
        };
        let mut written = RegisterSet::EMPTY;
        for instruction in &block[first..=last] {
            let reads_own = ((instruction.reads() & RegisterSet::PER_WARP) - written).is_empty();
            (reads_own && !instruction.writes().contains(STACK_POINTER)).then_some(())?;
            written |= instruction.writes() & RegisterSet::PER_WARP;
        }
        (block[last].flow == Flow::Next).then_some(())?;
        if !(written & RegisterSet::UNIFORM_PREDICATES).is_empty() {
            written.insert(Register::Uniform(SCRATCH[1]));
        }
        let saved = written | Register::General(SCRATCH[0]).into();
        let frame = Frame::new(saved, RegisterSet::EMPTY, (STACK_POINTER, 0), SCRATCH);
        let [mut save, mut restore] = [(); 2].map(|()| Scheduler::new(arch, 0));
        for code in [&mut save, &mut restore] {
            code.after_program(0);
            code.wait(ALL_SCOREBOARDS);
        }
        frame.save(&mut save);
        frame.reload(&mut save);
        frame.spill(&mut restore);
        frame.restore(&mut restore, None);
        depth = depth.max(frame.depth);
        before.insert(block[first].id(), save.finish().ok()?);
        after.insert(block[last].id(), restore.finish().ok()?);
    }
    let words = (depth > 0).then(|| splice(arch, linked, [&before, &after]))??;
    Some(Linked { words, stack: linked.stack + depth, return_addresses: Vec::new() })
}

/// For each instruction, whether a path leads to it. Before sm_90, the code for diverged threads takes over the
/// uniform registers of the branch to it.
fn reached(code: &[Instruction]) -> Vec<bool> {
    let (mut is_reached, mut open) = (vec![false; code.len()], vec![0]);
    while let Some(id) = open.pop() {
        if let Some(at) = code.get(id).filter(|_| !std::mem::replace(&mut is_reached[id], true)) {
            open.extend(at.target().map(|to| to as usize / Word::SIZE));
            open.extend(at.falls_through().then_some(id + 1));
        }
    }
    is_reached
}

/// The code of `linked` with more before and after the words at some indices.
fn splice(
    arch: &Arch,
    linked: &Linked,
    [before, after]: [&BTreeMap<usize, Vec<Word>>; 2],
) -> Option<Vec<Word>> {
    let (mut words, mut entries, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for (at, &word) in linked.words.iter().enumerate() {
        entries.push(words.len());
        words.extend(before.get(&at).into_iter().flatten());
        places.push(words.len());
        words.push(word);
        words.extend(after.get(&at).into_iter().flatten());
    }
    entries.push(words.len());
    let moved = |offset: i64| entries.get(offset as usize / Word::SIZE).copied();
    for (at, (&word, place)) in linked.words.iter().zip(places).enumerate() {
        if let Some(target) = arch.branches.target(word, (at * Word::SIZE) as u32) {
            words[place] = arch.retarget(word, place, moved(target)?).ok()?;
        } else if linked.return_addresses.contains(&at) {
            let address = moved(word.field(Word::IMMEDIATE).into())? * Word::SIZE;
            words[place] = word.with_field(Word::IMMEDIATE, address as u32);
        }
    }
    Some(words)
}
