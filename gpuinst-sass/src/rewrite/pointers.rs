//! Pointers to separately compiled functions. They always lead to the original module's code, so that any kernel can
//! call and compare them. Before a call through one, the threads whose function has been rewritten call that instead.

use std::collections::BTreeSet;

use super::edits::Edits;
use super::scratch::Scratch;
use crate::analysis::Kernel;
use crate::arch::{Op, Scheduler};
use crate::container::variables::{self, AddressOf};
use crate::container::{Elf, Relocation, call_graph};
use crate::decode::Instruction;
use crate::types::{Guard, Refusal};

/// For each candidate: two comparisons and the call.
const STEP: usize = 3;

fn address(elf: &Elf, symbol: usize, address_of: &mut AddressOf) -> Result<u64, Refusal> {
    let name = &*elf.symbols[symbol].name;
    address_of(name).ok_or_else(|| Refusal::FunctionAddress(name.into()))
}

/// Whether a relocation in code makes half the address of a function whose address in the original is known.
pub fn takes_known_address(kernel: &Kernel, relocation: &Relocation) -> bool {
    let is_half = [variables::LOW_32_AT_32, variables::HIGH_32_AT_32].contains(&relocation.kind);
    is_half && relocation.addend.unwrap_or(0) == 0 && kernel.pointers.located.contains(&relocation.symbol)
}

/// Writes the originals' addresses in place of those relocations, in code that has been installed.
pub fn take_originals(elf: &mut Elf, kernel: &Kernel, address_of: &mut AddressOf) -> Result<(), Refusal> {
    for section in &kernel.sections {
        for index in Vec::from_iter(elf.relocation_sections(section.index)) {
            let (taken, others): (Vec<_>, Vec<_>) =
                elf.sections[index].relocations().partition(|it| takes_known_address(kernel, it));
            elf.sections[index].set_relocations(&others);
            for relocation in taken {
                let address = address(elf, relocation.symbol, address_of)?;
                let name = &elf.symbols[relocation.symbol].name;
                variables::apply(elf.sections[section.index].data.to_mut(), relocation, address)
                    .ok_or_else(|| Refusal::FunctionAddress(name.to_string()))?;
            }
        }
    }
    Ok(())
}

/// For each call that is followed, the addresses of its candidates in the original.
pub fn candidates(elf: &Elf, kernel: &Kernel, address_of: &mut AddressOf) -> Result<Vec<Vec<u64>>, Refusal> {
    let of_call =
        |callees: &Vec<usize>| callees.iter().map(|&symbol| address(elf, symbol, address_of)).collect();
    kernel.pointers.calls.values().map(of_call).collect()
}

/// Puts the comparisons and the direct calls right before each call, after all other added code.
pub fn redirect(scratch: &Scratch, candidates: &[Vec<u64>], edits: &mut Edits) -> Result<(), Refusal> {
    let (kernel, arch) = (scratch.kernel, scratch.kernel.arch());
    for (&id, addresses) in kernel.pointers.calls.keys().zip(candidates) {
        let (call, instruction) = (edits.words[id], &kernel.instructions()[id]);
        let registers = scratch.dead_predicate(id).zip(arch.branches.called_pair(call));
        let ((p, waits), pair) = registers.ok_or(Refusal::NoRegister(instruction.offset()))?;
        let mut code = Scheduler::new(arch, 0);
        code.after_program(waits | call.wait_mask());
        for &address in addresses {
            code.push(Op::Equal(p, pair, address as u32, call.guard()));
            code.push(Op::Equal(p, pair + 1, (address >> 32) as u32, Some(Guard::on(p))));
            code.paste(&[arch.branches.direct(call).guarded(Guard::on(p))]);
        }
        edits.before.entry(id).or_default().extend(code.finish()?);
    }
    Ok(())
}

/// Gives the added calls their relocations. `offsets` has the new offset of each original instruction.
pub fn link(elf: &mut Elf, kernel: &Kernel, offsets: &[u32]) {
    let mut edges = BTreeSet::new();
    for section in &kernel.sections {
        let Some(index) = elf.relocation_sections(section.index).next() else { continue };
        let caller = elf.symbols.iter().position(|it| it.is_function() && it.section == section.index);
        let mut relocations = Vec::from_iter(elf.sections[index].relocations());
        let addend = elf.sections[index].has_addends().then_some(0);
        for (&id, callees) in kernel.pointers.calls.range(section.ids.clone()) {
            for (back, &symbol) in callees.iter().rev().enumerate() {
                let offset = u64::from(offsets[id]) - ((back * STEP + 1) * Instruction::SIZE) as u64;
                relocations.push(Relocation { offset, kind: kernel.arch().call_relocation, symbol, addend });
                edges.extend(caller.map(|caller| [caller as u32, symbol as u32]));
            }
        }
        elf.sections[index].set_relocations(&relocations);
    }
    call_graph::add_calls(elf, edges);
}
