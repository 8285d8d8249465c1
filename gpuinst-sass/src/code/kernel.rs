//! A kernel with all the code that it can reach.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::graph::Graph;
use crate::container::attributes::{self, BRANCH_TARGETS, FUNCTION_SECTION};
use crate::container::elf::Elf;
use crate::container::{extract, variables};
use crate::sm90::flow::{self, Flow};
use crate::sm90::word::Word;
use crate::{Block, Constant, Cubin, Error, Instruction, KernelInfo, Refusal, Routine, sm90};

/// A section of code. Callees share the kernel's, unless they were compiled with `-rdc` or `-G`.
#[derive(Debug)]
pub(crate) struct CodeSection {
    /// Its index in the cubin that it came from.
    pub original: usize,
    /// Its index in the kernel's own module.
    pub index: usize,
    pub ids: Range<usize>,
}

/// What a kernel calls that is not part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outside {
    /// Nothing.
    Nothing,
    /// Only the driver's handler for a failed `assert`, which does not return.
    Assert,
    /// The driver's functions, such as `printf` and `malloc`.
    Driver,
    /// Perhaps separately compiled functions, through pointers.
    Pointers,
}

/// A decoded kernel with its callees.
#[derive(Debug)]
pub struct Kernel {
    info: KernelInfo,
    instructions: Vec<Instruction>,
    routines: Vec<Routine>,
    outside: Outside,
    constants: Vec<Constant>,
    pub(crate) graph: Graph,
    pub(crate) sections: Vec<CodeSection>,
    pub(crate) symbol: usize,
}

impl Kernel {
    /// Decodes the kernel whose mangled name is `name`.
    pub fn decode(cubin: &Cubin, name: &str) -> Result<Self, Refusal> {
        if cubin.architecture() != sm90::ARCHITECTURE {
            return Err(Refusal::Architecture(cubin.architecture()));
        }
        let missing = || Refusal::NoSuchKernel(name.into());
        let elf = &cubin.elf;
        let symbol = elf.symbols.iter().position(|s| s.is_kernel() && s.name == name).ok_or_else(missing)?;
        if elf.symbols[symbol].value != 0 || !elf.sections[elf.symbols[symbol].section].is_code() {
            return Err(Error::cubin(format!("kernel {name} does not start a section of code")).into());
        }
        let originals = extract::reachable_code(elf, symbol);
        let module = extract::extract(elf, &originals)?;
        let indices = extract::reachable_code(&module, symbol);
        let module = Cubin { elf: module };
        let info = module.kernels()?.into_iter().find(|info| info.name == name).ok_or_else(missing)?;
        let module = module.elf;

        let (mut instructions, mut sections, mut routines) = (Vec::new(), Vec::new(), Vec::new());
        for (original, index) in originals.into_iter().zip(indices) {
            let section = decode_section(&module, original, index, &mut instructions)?;
            routines.extend(routines_in(&module, &section, name));
            sections.push(section);
        }
        let targets = find_targets(&module, &sections, &instructions, &routines)?;
        let graph = Graph::new(&instructions, &routines, &targets);
        for routine in &mut routines {
            routine.blocks = graph.block_of(routine.ids.start)..graph.block_of(routine.ids.end - 1) + 1;
        }
        let leaves = |i: &&Instruction| i.flow == Flow::CallAbsolute && !targets.contains_key(&i.id());
        let outside = instructions.iter().filter(leaves).map(|call| flow::calls_a_pointer(call.word)).max();
        let outside = outside.map_or(Outside::Nothing, |by_pointer| what_is_called(elf, &module, by_pointer));
        let reads_constants = instructions.iter().any(|i| i.constant_bank == Some(variables::USER_BANK));
        let constants = if reads_constants || outside == Outside::Pointers {
            variables::constants(&module)
        } else {
            Vec::new()
        };
        Ok(Self { info, instructions, routines, outside, constants, graph, sections, symbol })
    }

    /// Its name and resources.
    pub fn info(&self) -> &KernelInfo {
        &self.info
    }

    /// Every instruction, indexed by its id. The padding after the last one is left out.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// Every block, in the order of the code.
    pub fn blocks(&self) -> &[Block] {
        &self.graph.blocks
    }

    /// The kernel's own code first, then each callee.
    pub fn routines(&self) -> &[Routine] {
        &self.routines
    }

    /// What it calls besides its routines. That code is neither seen nor counted.
    pub fn outside(&self) -> Outside {
        self.outside
    }

    /// The module's `__constant__` variables, or none if this kernel cannot read them. A rewritten
    /// kernel has its own bank of them, which must be kept equal to the original's.
    pub fn constants(&self) -> &[Constant] {
        &self.constants
    }

    /// `cubin`, from which the kernel was decoded, cut down to this kernel.
    pub(crate) fn module(&self, cubin: &Cubin) -> Result<Elf<'static>, Refusal> {
        let symbol = cubin.elf.symbols.get(self.symbol).filter(|symbol| symbol.name == self.info.name);
        symbol.ok_or_else(|| Refusal::NoSuchKernel(self.info.name.clone()))?;
        extract::extract(
            &cubin.elf,
            &self.sections.iter().map(|section| section.original).collect::<Vec<_>>(),
        )
    }
}

fn decode_section(
    module: &Elf,
    original: usize,
    index: usize,
    instructions: &mut Vec<Instruction>,
) -> Result<CodeSection, Refusal> {
    let section = &module.sections[index];
    let (words, rest) = section.data.as_chunks();
    let start = instructions.len();
    for (at, bytes) in words.iter().enumerate() {
        let word = Word(u128::from_le_bytes(*bytes));
        instructions.push(Instruction::new(word, start + at, (at * Instruction::SIZE) as u32)?);
    }
    // The padding is a branch to itself and then NOPs. It is code only if something leads into it.
    let code = &instructions[start..];
    let end = code.iter().rposition(|i| i.opcode().as_str() != "NOP").map_or(0, |last| last + 1);
    let end = match &code[..end] {
        [rest @ .., last] if last.flow == Flow::Jump && last.target() == Some(last.offset()) => {
            let ends = |i: &Instruction| {
                matches!(i.flow, Flow::Exit | Flow::Return | Flow::Jump) && !flow::is_conditional(i.word)
            };
            let reached = !rest.last().is_some_and(ends) || rest.iter().any(|i| i.target() == last.target());
            end - usize::from(!reached)
        }
        _ => end,
    };
    if !rest.is_empty() || end == 0 {
        return Err(Error::cubin(format!("{} holds no whole instructions", section.name)).into());
    }
    instructions.truncate(start + end);
    Ok(CodeSection { original, index, ids: start..start + end })
}

/// Splits a section at its function symbols.
fn routines_in(module: &Elf, section: &CodeSection, kernel: &str) -> Vec<Routine> {
    let section_name = &*module.sections[section.index].name;
    let functions = module.symbols.iter().filter(|s| s.is_function() && s.section == section.index);
    let mut starts: Vec<(usize, &str)> =
        functions.filter_map(|s| Some((section.id_at(s.value.try_into().ok()?)?, &*s.name))).collect();
    starts.push((section.ids.start, section_name));
    starts.sort_by_key(|&(id, name)| (id, name != kernel));
    starts.dedup_by_key(|start| start.0);
    // ptxas names a kernel's own copy of a callee `$kernel$callee`.
    let prefix = format!("${kernel}$");
    let ends = starts.iter().skip(1).map(|start| start.0).chain([section.ids.end]);
    let routine = |(&(start, name), end): (&(usize, &str), usize)| Routine {
        name: name.strip_prefix(&prefix).unwrap_or(name).into(),
        section: section_name.into(),
        ids: start..end,
        blocks: 0..0,
    };
    starts.iter().zip(ends).map(routine).collect()
}

impl CodeSection {
    /// The id of the instruction at `offset`, if one starts there.
    pub fn id_at(&self, offset: i64) -> Option<usize> {
        let offset =
            usize::try_from(offset).ok().filter(|offset| offset.is_multiple_of(Instruction::SIZE))?;
        Some(self.ids.start + offset / Instruction::SIZE).filter(|id| self.ids.contains(id))
    }
}

/// For each jump and call that stays within the kernel, the ids that it may go to.
fn find_targets(
    module: &Elf,
    sections: &[CodeSection],
    instructions: &[Instruction],
    routines: &[Routine],
) -> Result<FxHashMap<usize, Vec<usize>>, Refusal> {
    let mut targets = FxHashMap::<usize, Vec<usize>>::default();
    for section in sections {
        let id_at = |offset: u32| {
            section.id_at(offset.into()).ok_or_else(|| Error::cubin("an attribute names no instruction"))
        };
        if let Some(info) = module.find_owned(section.index, FUNCTION_SECTION) {
            for record in attributes::read(&module.sections[info])?.iter().filter(|r| r.id == BRANCH_TARGETS)
            {
                for (branch, offsets) in record.branch_targets()? {
                    targets.insert(id_at(branch)?, offsets.into_iter().map(id_at).collect::<Result<_, _>>()?);
                }
            }
        }
        for relocation in module.relocations_of(section.index) {
            let symbol = &module.symbols[relocation.symbol];
            let Some(home) = sections.iter().find(|home| home.index == symbol.section) else { continue };
            let id = id_at(relocation.offset as u32)?;
            if instructions[id].flow == Flow::CallAbsolute {
                let callee = home.id_at((symbol.value as i64).wrapping_add(relocation.addend.unwrap_or(0)));
                targets.insert(id, vec![callee.ok_or(instructions[id].refuse("calls no instruction"))?]);
            }
        }
        for instruction in &instructions[section.ids.clone()] {
            match instruction.flow {
                Flow::Jump | Flow::Call => {
                    let target = instruction.target().and_then(|offset| section.id_at(offset.into()));
                    targets
                        .insert(instruction.id(), vec![target.ok_or(instruction.refuse("leaves its code"))?]);
                }
                Flow::CallIndirect => {
                    let starts = routines[1..].iter().map(|routine| routine.ids.start);
                    targets.insert(instruction.id(), starts.filter(|id| section.ids.contains(id)).collect());
                }
                _ => {}
            }
            let unknown = targets.get(&instruction.id()).is_none_or(Vec::is_empty);
            if unknown && matches!(instruction.flow, Flow::JumpIndirect | Flow::CallIndirect) {
                return Err(instruction.refuse("has no list of targets"));
            }
        }
    }
    Ok(targets)
}

/// The driver's functions are called through pointers too, unless the module was linked.
fn what_is_called(original: &Elf, module: &Elf, by_pointer: bool) -> Outside {
    let has_separate_functions =
        original.symbols.iter().any(|s| s.is_function() && s.section != 0 && s.value == 0 && !s.is_kernel());
    let externs: Vec<&str> =
        module.symbols.iter().filter(|s| s.is_function() && s.section == 0).map(|s| &*s.name).collect();
    match externs[..] {
        _ if by_pointer && has_separate_functions => Outside::Pointers,
        [] => Outside::Pointers,
        ["__assertfail"] => Outside::Assert,
        _ => Outside::Driver,
    }
}
