//! Joins a compiled probe and its callees into position-independent code.

use super::globals::ProbeVariables;
use crate::arch::{ALL_SCOREBOARDS, Arch, Flow, Op, Word};
use crate::container::attributes::{self, FRAME_SIZE};
use crate::container::extract::reachable_code;
use crate::container::variables::{HIGH_32_AT_32, LOW_32_AT_32, apply};
use crate::container::{Elf, Relocation};
use crate::decode::Instruction;
use crate::rewrite::parameter::MAX_PARAMETER_BYTES;
use crate::types::{Error, Family, Refusal};

/// `gpuinst-build` gives this name to the function that takes a probe's arguments in registers.
const PREFIX: &str = "gpuinst_probe_";
/// `__isGlobal` and `__isConstant` ask for the size of constant bank 0. Like a linker, we give one answer for all
/// kernels: the largest.
const BANK_SIZE: &str = ".nv.ptx.const0.size";
const WHOLE_32_AT_32: u32 = 55;
/// Before sm_90, these let the linker turn a `YIELD` into a `NOP`, as we do.
const YIELD: [u32; 2] = [68, 69];
/// What a function may add to its frame in order to align it.
const FRAME_SLACK: u32 = 16;

pub struct Linked {
    /// The probe's own code first. It returns to the absolute address in the usual pair of registers.
    pub words: Vec<Word>,
    /// The most stack that it can take.
    pub stack: u32,
    /// The indices of the words whose immediate is an offset in this code.
    pub return_addresses: Vec<usize>,
}

pub fn link(arch: &Arch, elf: &Elf, name: &str, variables: &ProbeVariables) -> Result<Linked, Refusal> {
    let wanted = format!("{PREFIX}{name}");
    let root = elf.symbols.iter().position(|symbol| symbol.is_function() && symbol.name == wanted);
    let reached =
        reachable_code(elf, root.ok_or_else(|| Error::cubin("it lacks the probe"))?, |_| Vec::new());
    let sections = Vec::from_iter(reached.into_iter().map(|symbol| elf.symbols[symbol].section));
    let mut code: Vec<Vec<Word>> =
        sections.iter().map(|&index| without_padding(arch, &elf.sections[index].data)).collect();
    let starts: Vec<usize> = (0..code.len()).map(|n| code[..n].iter().map(Vec::len).sum()).collect();

    let mut return_addresses = Vec::new();
    for ((words, &section), &start) in code.iter_mut().zip(&sections).zip(&starts) {
        for relocation in elf.relocations_of(section).filter(|it| !YIELD.contains(&it.kind)) {
            let symbol = &elf.symbols[relocation.symbol];
            let unsupported =
                || Refusal::Relocation { kind: relocation.kind, symbol: symbol.name.to_string() };
            let at = relocation.offset as usize / Instruction::SIZE;
            let word = words.get_mut(at).ok_or_else(unsupported)?;
            // Among the probe's functions, addresses count from the start of the whole.
            let owner = sections.iter().position(|&owner| owner == symbol.section);
            let place = owner.map(|owner| (starts[owner] * Instruction::SIZE) as u64 + symbol.value);
            return_addresses.extend(place.filter(|_| relocation.kind == LOW_32_AT_32).map(|_| start + at));
            *word = match place {
                None if symbol.name == BANK_SIZE && relocation.kind == WHOLE_32_AT_32 => {
                    word.with_field(Word::IMMEDIATE, arch.parameters_at + MAX_PARAMETER_BYTES)
                }
                Some(callee) if ![LOW_32_AT_32, HIGH_32_AT_32].contains(&relocation.kind) => {
                    let call = arch.branches.relative(*word).ok_or_else(unsupported)?;
                    arch.branches.retarget(call, (start + at) * Word::SIZE, callee as i64)?
                }
                _ => {
                    let address =
                        place.or(variables.addresses.get(&*symbol.name).copied()).ok_or_else(unsupported)?;
                    let mut bytes = word.0.to_le_bytes();
                    apply(&mut bytes, Relocation { offset: 0, ..relocation }, address)
                        .ok_or_else(unsupported)?;
                    Word(u128::from_le_bytes(bytes))
                }
            };
        }
    }
    let own = code[0].len();
    let adapt = |(at, word)| adapt(arch, word, at, at >= own);
    let words: Vec<_> = code.concat().into_iter().enumerate().map(adapt).collect::<Result<_, _>>()?;
    // With no register to spare, ptxas parks the stack pointer through `RPCMOV`. Calls allow for that as for a frame.
    let is_parking =
        |word: &Word| arch.decode(word.0).is_some_and(|it| Family::of(it.opcode) == Family::RPCMOV);
    let least = if words.iter().any(is_parking) { FRAME_SLACK } else { 0 };
    Ok(Linked { stack: stack(elf, &sections)?.max(least), words, return_addresses })
}

/// Code ends in a branch to itself, and then `NOP`s.
fn without_padding(arch: &Arch, bytes: &[u8]) -> Vec<Word> {
    let mut words = Vec::from_iter(Word::all(bytes));
    while words.pop_if(|last| arch.has_form(*last, Op::Nop)).is_some() {}
    words.pop_if(|last| arch.has_form(*last, Op::Branch) && arch.branches.target(*last, 0) == Some(0));
    words
}

/// Adapts the word at index `at` to run in the middle of another function.
fn adapt(arch: &Arch, word: Word, at: usize, is_in_callee: bool) -> Result<Word, Refusal> {
    let instruction = Instruction::new(arch, word, at, (at * Word::SIZE) as u32)?;
    if instruction.constant_bank().is_some_and(|bank| bank != 0) {
        return Err(instruction.refuse("reads a constant bank of its own"));
    }
    let word = word.without_reuse();
    Ok(match (instruction.flow, instruction.family()) {
        (Flow::Return, _) if arch.branches.target(word, 0).is_some() => {
            return Err(instruction.refuse("cannot be part of a probe"));
        }
        (Flow::Return, _) if is_in_callee => {
            arch.retarget(arch.branches.relative(word).unwrap_or(word), at, 0)?
        }
        (Flow::CallIndirect | Flow::CallAbsolute | Flow::Exit, _) | (_, Family::BAR | Family::LEPC) => {
            return Err(instruction.refuse("cannot be part of a probe"));
        }
        // A thread that yields or sleeps lets others run past the point where the program has them reconverge.
        (_, Family::YIELD | Family::NANOSLEEP) => arch.single(Op::Nop).in_place_of(word),
        // Scoreboards are merged, so a wait for some of their uses must become a wait for all.
        (_, Family::DEPBAR) => arch.single(Op::Nop).in_place_of(word).wait(ALL_SCOREBOARDS),
        _ => arch.tracked(word, 0),
    })
}

/// No function of a probe calls itself, so the sum of their frames is enough.
fn stack(elf: &Elf, sections: &[usize]) -> Result<u32, Refusal> {
    let mut total = 0_u32;
    for record in attributes::of_module(elf)? {
        if let (FRAME_SIZE, &[symbol, size]) = (record.id, &record.cells()[..])
            && size > 0
            && elf.symbols.get(symbol as usize).is_some_and(|symbol| sections.contains(&symbol.section))
        {
            total = total.saturating_add(size).saturating_add(FRAME_SLACK);
        }
    }
    Ok(total)
}
