//! Puts rewritten code into the kernel's module, and brings what describes that code up to date.

use super::edits::Edits;
use super::layout::{self, Layout};
use super::pointers::takes_known_address;
use crate::analysis::{CodeSection, Kernel};
use crate::arch::{Flow, STACK_POINTER};
use crate::container::attributes::{self, MAX_STACK_SIZE, MIN_STACK_SIZE, MODULE_SECTION, REGISTER_COUNT};
use crate::container::attributes::{Attribute, BRANCH_TARGETS, EXIT_OFFSETS, FRAME_SIZE, FUNCTION_SECTION};
use crate::container::{Elf, Relocation};
use crate::types::{Error, Refusal};

/// Refuses what would let rewritten code be entered other than by launching it, and what a module
/// of its own cannot share with the original.
pub fn check(elf: &Elf, kernel: &Kernel) -> Result<(), Refusal> {
    if elf.symbols.iter().any(|symbol| symbol.is_function() && symbol.name.contains("LaunchDevice")) {
        return Err(Refusal::DeviceLaunch);
    }
    for section in elf.sections.iter().filter(|section| section.is_relocations()) {
        let code = kernel.sections.iter().find(|code| Some(code.index) == section.owner());
        for relocation in section.relocations() {
            let symbol = &elf.symbols[relocation.symbol];
            let unsupported =
                || Refusal::Relocation { kind: relocation.kind, symbol: symbol.name.to_string() };
            let place =
                code.map(|code| code.id_at(relocation.offset as i64).ok_or_else(unsupported)).transpose()?;
            let instruction = place.map(|id| &kernel.instructions()[id]);
            if symbol.is_texture() {
                return Err(Refusal::TextureReference(symbol.name.to_string()));
            }
            if instruction.is_some_and(|i| kernel.arch().branches.target(i.word, i.offset()).is_some()) {
                return Err(unsupported());
            }
            let in_variable = elf.sections[section.info as usize].holds_variables();
            if elf.sections[symbol.section].is_code() && !in_variable {
                let is_call = instruction.is_some_and(|i| i.flow == Flow::CallAbsolute);
                let is_within = relocation.addend.is_some_and(|addend| addend != 0);
                let is_replaced = instruction.is_some() && takes_known_address(kernel, &relocation);
                if symbol.value != 0 || !(is_call || is_within || is_replaced) {
                    return Err(Refusal::FunctionAddress(symbol.name.to_string()));
                }
            }
        }
    }
    Ok(())
}

/// Returns the new offset of every original instruction.
pub fn install(elf: &mut Elf, kernel: &Kernel, edits: &Edits) -> Result<Vec<u32>, Refusal> {
    let (mut offsets, own_addresses) = (Vec::new(), kernel.own_addresses()?);
    for section in &kernel.sections {
        let points_here = |it: Relocation| elf.symbols[it.symbol].section == section.index;
        let is_pointed_into =
            elf.sections.iter().any(|it| it.is_relocations() && it.relocations().any(points_here));
        let layout = layout::lay_out(kernel, section, edits, &own_addresses, is_pointed_into)?;
        let moved = |offset: u32| {
            section.id_at(offset.into()).map_or(offset, |id| layout.places[id - section.ids.start])
        };
        let copied = |offset: u32| {
            let copy = layout.copies.binary_search_by_key(&section.id_at(offset.into())?, |copy| copy.0);
            Some(layout.copies[copy.ok()?].1)
        };
        elf.sections[section.index].data =
            layout.words.iter().flat_map(|word| word.0.to_le_bytes()).collect();
        move_symbols(elf, section, &layout);
        for index in elf.relocation_sections(section.index).collect::<Vec<_>>() {
            let mut relocations: Vec<_> = elf.sections[index].relocations().collect();
            let copy = |r: &Relocation| Some(Relocation { offset: copied(r.offset as u32)?.into(), ..*r });
            let copies: Vec<_> = relocations.iter().filter_map(copy).collect();
            relocations.iter_mut().for_each(|r| r.offset = moved(r.offset as u32).into());
            relocations.extend(copies);
            elf.sections[index].set_relocations(&relocations);
        }
        if let Some(info) = elf.find_owned(section.index, FUNCTION_SECTION) {
            attributes::edit(&mut elf.sections[info], |records| {
                records.iter_mut().try_for_each(|record| record.move_offsets(moved, copied))?;
                for (branch, targets) in layout.added_tables(kernel.arch()) {
                    let cells = [branch, 0, targets.len() as u32].into_iter().chain(targets);
                    records.push(Attribute::sized(BRANCH_TARGETS, cells));
                }
                if let Some(exits) = records.iter_mut().rfind(|record| record.id == EXIT_OFFSETS) {
                    exits.value.extend(layout.added_exits.iter().flat_map(|offset| offset.to_le_bytes()));
                }
                Ok(())
            })?;
        }
        offsets.extend(layout.places);
    }
    Ok(offsets)
}

fn move_symbols(elf: &mut Elf, section: &CodeSection, layout: &Layout) {
    let end = elf.sections[section.index].size();
    let entry = |offset: u64| {
        section.id_at(offset as i64).map_or(end, |id| layout.entries[id - section.ids.start].into())
    };
    for symbol in
        elf.symbols.iter_mut().filter(|symbol| symbol.section == section.index && symbol.is_function())
    {
        (symbol.value, symbol.size) = match symbol.value {
            0 => (0, end),
            start => (entry(start), entry(start.saturating_add(symbol.size)) - entry(start)),
        };
    }
}

/// Raises the kernel's register count to `registers`, and its stack by `stack` bytes. If its own need of stack is not
/// known, that is taken to be `stack_limit`. Returns the stack size that it then asks for.
pub fn set_resources(
    elf: &mut Elf,
    kernel: &Kernel,
    registers: u32,
    [stack, stack_limit]: [u32; 2],
) -> Result<u32, Refusal> {
    // In the kernel's own section, only a recursive function has a frame of its own.
    let callees = &kernel.instructions()[kernel.routines()[0].ids.end..kernel.sections[0].ids.end];
    let has_frames = || callees.iter().any(|i| i.writes().contains(STACK_POINTER));
    let is_unbounded = stack > 0 && (kernel.runs_unseen_code() || has_frames());
    let mut asked = 0;
    let code = &mut elf.sections[kernel.sections[0].index];
    if code.info >> 24 != 0 {
        code.info = code.info & 0xff_ffff | registers << 24;
    }
    let index = elf.find(MODULE_SECTION).ok_or_else(|| Error::cubin("it has no .nv.info section"))?;
    let symbol = kernel.symbol as u32;
    attributes::edit(&mut elf.sections[index], |records| {
        if stack > 0 && !records.iter().any(|r| r.id == MIN_STACK_SIZE && r.cells().first() == Some(&symbol))
        {
            records.push(Attribute::sized(MIN_STACK_SIZE, [symbol, 0]));
        }
        for record in records {
            let value = match (record.id, &record.cells()[..]) {
                (REGISTER_COUNT, &[of, _]) if of == symbol => registers,
                // All ones means that the linker does not know.
                (MIN_STACK_SIZE, &[of, size]) if of == symbol && stack > 0 => {
                    let least = if is_unbounded { stack_limit } else { 0 };
                    let own = if size == u32::MAX { stack_limit } else { size.max(least) };
                    asked = own.saturating_add(stack);
                    asked
                }
                (FRAME_SIZE | MAX_STACK_SIZE, &[of, size]) if of == symbol => size.saturating_add(stack),
                _ => continue,
            };
            *record = Attribute::sized(record.id, [symbol, value]);
        }
        Ok(asked)
    })
}
