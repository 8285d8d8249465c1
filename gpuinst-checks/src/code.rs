//! Questions about a kernel's code that several checkers ask.

use std::collections::HashMap;

use gpuinst_core::arg::{self, Word};
use gpuinst_core::{Access, Block, Error, Family, Function, Instruction, Operand, Result};

/// The bytes that each address of an access stands for, and how many lanes give one.
pub fn width_and_lanes(instruction: &Instruction, access: &Access) -> Option<(u32, u32)> {
    let bytes = access.bytes.filter(|_| access.address.is_some())?;
    // For each matrix, eight lanes each give the address of a row.
    Some(if matches!(instruction.family(), Family::LDSM | Family::STSM) {
        (16, 2 * bytes)
    } else {
        (bytes, 32)
    })
}

/// Those two, as the lowest five bits of a probe's `Form` have them.
pub fn packed((width, lanes): (u32, u32)) -> u32 {
    (32 / lanes).ilog2() << 3 | width.ilog2()
}

/// The lowest bit is the first flag.
pub fn flags(all: &[bool]) -> u32 {
    all.iter().rfold(0, |bits, &flag| bits << 1 | u32::from(flag))
}

/// The shared address at which a block's own memory starts, and the static bytes of that.
pub fn own_shared(function: &Function) -> Result<(u32, u32)> {
    let start = function.shared_start()?;
    Ok((start, (function.shared_bytes() as u32).saturating_sub(start)))
}

/// Code has loads under a guard that is never true, as markers.
pub fn is_marker(instruction: &Instruction) -> bool {
    instruction.guard().is_some_and(|it| it.negated && it.predicate.number() == 7)
}

/// The operands that are a register or an integer, as a probe can get them.
pub fn words(instruction: &Instruction) -> Vec<Word> {
    let word = |operand| match operand {
        Operand::Register(register) => Some(arg::register(register.first)),
        Operand::Integer(value) => Some((value as u32).into()),
        _ => None,
    };
    instruction.operands().into_iter().filter_map(word).collect()
}

/// For each block, the numbers of those that can follow it within the function. A call goes on with the next.
pub fn successors(function: &Function) -> Vec<Vec<usize>> {
    let numbers: HashMap<usize, usize> = function.blocks().map(|it| (it.first().id(), it.number())).collect();
    let next = |block: Block| match block.instructions().last().map(Instruction::family) {
        Some(Family::CALL) => Vec::from_iter(Some(block.number() + 1).filter(|&next| next < numbers.len())),
        Some(Family::RET) => Vec::new(),
        _ => function.successors(block).filter_map(|first| numbers.get(&first.id()).copied()).collect(),
    };
    function.blocks().map(next).collect()
}

/// Whether each block can be reached from the end of the block `from`.
pub fn reachable(successors: &[Vec<usize>], from: usize) -> Vec<bool> {
    let (mut is_reached, mut open) = (vec![false; successors.len()], vec![from]);
    while let Some(block) = open.pop() {
        open.extend(
            successors[block].iter().filter(|&&next| !std::mem::replace(&mut is_reached[next], true)),
        );
    }
    is_reached
}

/// The instruction with an id that a probe has sent, and its function.
pub fn find<'a>(
    functions: impl Iterator<Item = Function<'a>>,
    id: usize,
) -> Result<(Function<'a>, &'a Instruction)> {
    let mut found = functions
        .filter_map(|it| Some((it, it.instructions().get(id.checked_sub(it.instructions()[0].id())?)?)));
    found
        .next()
        .ok_or_else(|| Error::msg(format!("a probe has named the instruction {id}, which its kernel lacks")))
}

/// As a finding gives it.
pub fn place(function: &Function, instruction: &Instruction) -> Result<String> {
    let offset = || format!("offset {:#06x}", instruction.offset());
    Ok(function.own_source(instruction)?.map_or_else(offset, ToString::to_string))
}

/// As in "(1,0,0)", for an index in which x runs fastest.
pub fn coordinates(index: u32, shape: [u32; 3]) -> String {
    let [x, y, _] = shape.map(|extent| extent.max(1));
    format!("({},{},{})", index % x, index / x % y, index / x / y)
}
