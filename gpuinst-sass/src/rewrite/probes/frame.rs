//! Saves what a call has borrowed, and restores it with the probe's result in its place.

use crate::arch::{Op, RZ, Scheduler};
use crate::rewrite::probing::Assignment;
use crate::types::{Register, RegisterSet};

/// What cannot be stored as it is, and goes through a general register. Predicates are named by a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Special {
    Predicates(u8),
    Uniform(u8),
    UniformPredicates(u8),
}

/// Offsets count from the stack pointer, and are negative.
pub struct Frame {
    pub stack_pointer: Register,
    /// The general registers on the stack: the first, whether it starts a pair, and the offset.
    spills: Vec<(u8, bool, i32)>,
    /// Each with its general register, and its offset if it goes on from there to the stack.
    specials: Vec<(Special, u8, Option<i32>)>,
    /// The spare registers that hold saved values.
    pub registers: RegisterSet,
    /// The bytes below the stack pointer that are in use, the probe's own first.
    pub depth: u32,
    /// A borrowed general register, and a uniform one that holds nothing else meanwhile.
    pub scratch: u8,
    uniform_scratch: u8,
}

impl Frame {
    /// Saves `saved`, as far as possible in the general registers of `spare`. The probe takes `depth` bytes of the stack.
    pub fn new(
        saved: RegisterSet,
        spare: RegisterSet,
        (stack_pointer, depth): (Register, u32),
        [scratch, uniform_scratch]: [u8; 2],
    ) -> Self {
        let (spills, specials, registers) = Default::default();
        let mut frame = Self { stack_pointer, spills, specials, registers, depth, scratch, uniform_scratch };
        let mut generals = (saved & RegisterSet::GENERAL).iter().map(Register::number).peekable();
        while let Some(first) = generals.next() {
            let is_pair = generals.next_if(|&next| first % 2 == 0 && next == first + 1).is_some();
            let at = frame.reserve(1 + usize::from(is_pair));
            frame.spills.push((first, is_pair, at));
        }

        let mask = |file: RegisterSet| (saved & file).iter().map(|p| 1 << p.number()).reduce(|a, b| a | b);
        let uniforms = (saved & RegisterSet::UNIFORM).iter().map(|it| Special::Uniform(it.number()));
        // The uniform predicates are saved last and restored first, so that their scratch register can be saved too.
        let specials = mask(RegisterSet::PREDICATES).map(Special::Predicates).into_iter().chain(uniforms);
        let mut spare = (spare & RegisterSet::GENERAL).iter();
        for special in specials.chain(mask(RegisterSet::UNIFORM_PREDICATES).map(Special::UniformPredicates)) {
            let register = spare.next().inspect(|&register| frame.registers.insert(register));
            let at = register.is_none().then(|| frame.reserve(1));
            frame.specials.push((special, register.map_or(scratch, Register::number), at));
        }
        frame
    }

    /// The offset of room for this many 32-bit words.
    pub fn reserve(&mut self, words: usize) -> i32 {
        self.depth = (self.depth + 4 * words as u32).next_multiple_of(if words == 1 { 4 } else { 8 });
        -(self.depth as i32)
    }

    /// The offset of the program's value of a general register, if that is spilled.
    pub fn slot(&self, register: u8) -> Option<i32> {
        let holds = |spill: &&(u8, bool, i32)| (spill.0..=spill.0 + u8::from(spill.1)).contains(&register);
        self.spills.iter().find(holds).map(|&(first, _, at)| at + 4 * i32::from(register - first))
    }

    pub fn store(&self, at: i32, register: u8, is_pair: bool) -> Op {
        Op::StoreLocal(self.stack_pointer, at, register, is_pair)
    }

    pub fn load(&self, register: u8, at: i32, is_pair: bool) -> Op {
        Op::LoadLocal(register, self.stack_pointer, at, is_pair)
    }

    /// The part of `save` for the general registers.
    pub fn spill(&self, code: &mut Scheduler) {
        code.extend(self.spills.iter().map(|&(first, is_pair, at)| self.store(at, first, is_pair)));
    }

    /// The part of `restore` for the general registers.
    pub fn reload(&self, code: &mut Scheduler) {
        code.extend(self.spills.iter().map(|&(first, is_pair, at)| self.load(first, at, is_pair)));
    }

    pub fn save(&self, code: &mut Scheduler) {
        self.spill(code);
        let u = self.uniform_scratch;
        for &(special, r, at) in &self.specials {
            match special {
                Special::Predicates(mask) => code.push(Op::PackPredicates(r, mask)),
                Special::Uniform(uniform) => code.push(Op::FromUniform(r, uniform)),
                Special::UniformPredicates(mask) => {
                    code.extend([Op::UPackPredicates(u, mask), Op::FromUniform(r, u)])
                }
            }
            code.extend(at.map(|at| self.store(at, r, false)));
        }
    }

    /// `result` has the first of the registers in which the probe has left it.
    pub fn restore(&self, code: &mut Scheduler, result: Option<(Assignment, u8)>) {
        let u = self.uniform_scratch;
        for &(special, r, at) in self.specials.iter().rev() {
            code.extend(at.map(|at| self.load(r, at, false)));
            match special {
                // R2P would do, but it loses a write to any other predicate that is still in flight.
                Special::Predicates(mask) => {
                    code.extend((0..8).filter(|p| mask >> p & 1 == 1).map(|p| Op::And(p, RZ, r, 1 << p)))
                }
                Special::Uniform(uniform) => code.push(Op::ToUniform(uniform, r)),
                Special::UniformPredicates(mask) => {
                    code.extend([Op::ToUniform(u, r), Op::UUnpackPredicates(u, mask)])
                }
            }
        }
        for (to, from) in result.iter().flat_map(|&(to, from)| to.registers().zip(from..)) {
            match to {
                Register::General(to) => {
                    code.push(self.slot(to).map_or(Op::Move(to, from), |at| self.store(at, from, false)))
                }
                Register::Uniform(to) => code.push(Op::ToUniform(to, from)),
                Register::Predicate(to) => code.push(Op::And(to, RZ, from, 1)),
                Register::UniformPredicate(to) => code.extend([Op::ToUniform(u, from), Op::UNonzero(to, u)]),
            }
        }
        self.reload(code);
    }
}
