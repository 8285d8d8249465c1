//! Gives a compiled kernel the conventions of a hand-written one. No compiler can, and the self-test needs such a kernel.

use super::module;
use crate::analysis::Kernel;
use crate::arch::{Flow, Op, RESERVED_REGISTERS, Scheduler, Word};
use crate::container::Cubin;
use crate::container::elf::Symbol;
use crate::types::{Refusal, Register};

impl Kernel {
    /// A cubin with this kernel, which then has no stack pointer, and keeps its return address in `R0` and `R1`. It must
    /// use no stack, and call only functions that call nothing.
    #[doc(hidden)]
    pub fn as_if_hand_written(&self, cubin: &Cubin) -> Result<Vec<u8>, Refusal> {
        let (arch, mut elf, registers) = (self.arch(), self.module(cubin)?, self.info().registers);
        if self.uses_stack() {
            return Err(self.instructions()[0].refuse("starts a kernel that needs its stack pointer"));
        }
        let spare = (registers - RESERVED_REGISTERS) as u8;
        let free_pair = |it: Register, _| if it == Register::General(0) { spare } else { it.number() };
        let mut code = Vec::from_iter(self.instructions().iter().map(|at| arch.rename(at.word, free_pair)));
        code[0] = arch.single(Op::Nop).in_place_of(code[0]);
        for (id, at) in self.instructions().iter().enumerate() {
            if at.flow == Flow::Return {
                code[id] =
                    arch.single_for(Op::Return(0, 2 * Word::SIZE as u32), at.word).no_sooner_than(at.word);
            } else if let (Flow::Call, Some(callee)) = (at.flow, at.target()) {
                // There is no room for a second instruction, so the call moves to the end.
                let start = code.len();
                code[id] =
                    arch.retarget(arch.single_for(Op::Branch, at.word).no_sooner_than(at.word), id, start)?;
                let mut lepc = Scheduler::new(arch, 0);
                lepc.push(Op::OwnAddress(0));
                code.extend(lepc.finish()?);
                code.push(arch.retarget(arch.single(Op::Call), start + 1, callee as usize / Word::SIZE)?);
                code.push(arch.retarget(arch.single(Op::Branch), start + 2, id + 1)?);
            }
        }
        super::layout::pad(arch, &mut code)?;

        let index = self.sections[0].index;
        elf.sections[index].data = code.iter().flat_map(|word| word.0.to_le_bytes()).collect();
        let size = elf.sections[index].size();
        for symbol in elf.symbols.iter_mut().filter(|it| it.section == index && it.is_function()) {
            *symbol =
                if symbol.value == 0 { Symbol { size, ..symbol.to_owned() } } else { Symbol::removed() };
        }
        module::set_resources(&mut elf, self, registers + 1, [0, 0])?;
        Ok(crate::container::extract::extract(&elf, &[index])?.write())
    }
}
