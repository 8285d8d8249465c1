//! A kernel's code as the checker sees it: registers, scheduling bits and the paths between instructions.

use std::collections::{HashMap, HashSet};
use std::fmt;

use gpuinst_sass::{Control, Guard, Instruction, Kernel, Operand, Register, RegisterSet};
use xtask::corpus::architecture;

use super::rules::{self, Pipe};
use crate::support::{section_range, sections};

/// One instruction. Scoreboards are masks.
#[derive(Clone)]
pub struct Step {
    pub offset: u32,
    pub bits: u128,
    pub opcode: &'static str,
    pub family: &'static str,
    pub pipe: Pipe,
    pub read_queue: &'static str,
    pub write_queue: Option<&'static str>,
    pub guard: Option<Guard>,
    pub reads: RegisterSet,
    pub writes: RegisterSet,
    /// Of a wide multiplication, the upper half of the addend.
    pub upper_addend: Option<Register>,
    /// Whether it reads a constant bank through a handle.
    pub is_bindless: bool,
    pub stall: u32,
    /// Whether the warp goes on only once it has finished, as in code without optimisation.
    pub is_blocking: bool,
    pub waits: u8,
    pub read_scoreboard: u8,
    pub write_scoreboard: u8,
    pub control: Control,
    /// Whether threads may skip its jump, call or return.
    pub is_conditional: bool,
    /// Where it jumps or calls to. For a return, the place after each call that can lead to it.
    pub targets: Vec<usize>,
    pub is_target: bool,
    pub is_added: bool,
}

impl Step {
    fn new(instruction: &Instruction) -> Self {
        let field = |at: u32, width: u32| (instruction.bits() >> at) as u8 & ((1 << width) - 1);
        let scoreboard = |at| (1 << field(at, 3)) & 0x3f;
        let (opcode, family) = (instruction.opcode().as_str(), instruction.opcode().family().as_str());
        let pipe = Pipe::of(opcode, family);
        let never = Some(Guard { predicate: Register::Predicate(7), negated: true });
        let effect = |set| if instruction.guard() == never { RegisterSet::EMPTY } else { set };
        let pair = |operand: Operand| match operand {
            Operand::Register(it) if it.count == 2 && it.is_read => Some(it.first.next()),
            _ => None,
        };
        // `DEPBAR` waits until few enough uses of a scoreboard are left. Their number is not followed.
        let counted = if opcode == "DEPBAR.LE" { 1 << field(44, 3) } else { 0 };
        let listed = if family == "DEPBAR" { field(32, 6) } else { 0 };
        Self {
            offset: instruction.offset(),
            bits: instruction.bits(),
            opcode,
            family,
            pipe,
            read_queue: rules::read_queue(family),
            write_queue: rules::write_queue(family),
            guard: instruction.guard(),
            reads: effect(instruction.reads()),
            writes: effect(instruction.writes()),
            upper_addend: (pipe == Pipe::Wide)
                .then(|| instruction.operands().into_iter().find_map(pair))
                .flatten(),
            is_bindless: field(91, 1) == 1 && matches!(field(9, 3), 3 | 5) && pipe != Pipe::Queued
                || family == "LDC" && field(91, 1) == 1,
            stall: field(105, 4).max(rules::least_stall(family)).into(),
            is_blocking: field(105, 5) == 0,
            waits: field(116, 6) | counted | listed,
            read_scoreboard: scoreboard(113),
            write_scoreboard: scoreboard(110),
            control: instruction.control(),
            is_conditional: match instruction.control() {
                Control::Call => !instruction.conditions().is_empty(),
                _ => instruction.falls_through(),
            },
            targets: Vec::new(),
            is_target: false,
            is_added: false,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { offset, opcode, reads, writes, stall, waits, read_scoreboard, write_scoreboard, .. } =
            self;
        let guard = self.guard.map_or(String::new(), |guard| format!("{guard} "));
        write!(f, "{offset:#06x} {guard}{opcode} {writes:?} <- {reads:?}, stall {stall}, ")?;
        write!(f, "waits {waits:06b}, read {read_scoreboard:06b}, write {write_scoreboard:06b}")
    }
}

/// All the sections of a kernel in a row.
pub struct Program {
    pub steps: Vec<Step>,
}

impl Program {
    /// The code of `kernel` in `cubin`. If that was rewritten, `offsets` has the new offset of each instruction.
    pub fn new(kernel: &Kernel, cubin: &[u8], offsets: Option<&[u32]>) -> Self {
        let (mut steps, mut starts) = (Vec::new(), Vec::new());
        for (name, originals) in sections(kernel) {
            let start = steps.len();
            starts.extend(originals.iter().map(|_| start));
            let moved = offsets.map(|offsets| &offsets[originals[0].id()..][..originals.len()]);
            let words = cubin[section_range(cubin, name)].as_chunks().0;
            for (word, offset) in words.iter().zip((0..).step_by(Instruction::SIZE)) {
                let instruction =
                    Instruction::decode_for(architecture(), u128::from_le_bytes(*word), offset).unwrap();
                let target = instruction.target().filter(|_| instruction.control() != Control::Next);
                let targets = Vec::from_iter(target.map(|to| start + to as usize / Instruction::SIZE));
                let is_added = moved.is_some_and(|moved| moved.binary_search(&offset).is_err());
                steps.push(Step { targets, is_added, ..Step::new(&instruction) });
            }
        }

        // Indirect jumps and calls go to the old offsets, where a rewritten section has its forwarding table.
        let place = |id: usize, offset: u32| starts[id] + offset as usize / Instruction::SIZE;
        for (index, block) in kernel.blocks().iter().enumerate() {
            let last = &kernel.instructions()[block.ids.end - 1];
            if matches!(last.control(), Control::Branch | Control::Call) && last.target().is_none() {
                let heads = kernel.successors(index).iter().map(|&next| kernel.blocks()[next].ids.start);
                let heads = heads.filter(|&id| last.control() == Control::Branch || id != last.id() + 1);
                let at = place(last.id(), offsets.map_or(last.offset(), |offsets| offsets[last.id()]));
                steps[at].targets = heads.map(|id| place(id, kernel.instructions()[id].offset())).collect();
            }
        }

        let mut program = Self { steps };
        program.connect_returns();
        for target in Vec::from_iter(program.steps.iter().flat_map(|step| step.targets.clone())) {
            program.steps[target].is_target = true;
        }
        program
    }

    fn connect_returns(&mut self) {
        let mut returns = HashMap::new();
        for call in 0..self.steps.len() - 1 {
            if self.steps[call].control == Control::Call {
                for entry in self.steps[call].targets.clone() {
                    for &at in &*returns.entry(entry).or_insert_with(|| self.returns_of(entry)) {
                        self.steps[at].targets.push(call + 1);
                    }
                }
            }
        }
    }

    /// The returns of the function that starts at `entry`.
    fn returns_of(&self, entry: usize) -> Vec<usize> {
        let (mut pending, mut seen) = (vec![entry], HashSet::new());
        while let Some(at) = pending.pop() {
            let Some(step) = self.steps.get(at).filter(|_| seen.insert(at)) else { continue };
            pending.extend(step.targets.iter().filter(|_| step.control == Control::Branch));
            pending.extend((step.is_conditional || step.control == Control::Call).then_some(at + 1));
        }
        seen.into_iter().filter(|&at| self.steps[at].control == Control::Return).collect()
    }
}
