//! The code that puts a call's arguments into the probe's registers.
//!
//! It writes no predicate and no uniform register that the call reads, and takes a borrowed general
//! register from the stack, so the arguments can be made in any order.

use super::frame::Frame;
use crate::arch::{Op, RZ, Scheduler};
use crate::decode::Address;
use crate::rewrite::parameter::InBank;
use crate::rewrite::probing::Argument;
use crate::rewrite::storage::Storage;
use crate::types::{Guard, Register};

pub struct Arguments<'a> {
    pub code: &'a mut Scheduler,
    pub frame: &'a Frame,
    pub storage: &'a Storage,
    pub parameter_at: InBank,
}

impl Arguments<'_> {
    /// Puts `argument` into `to`, and the register after it if it is wide. A list goes to `list_at`.
    pub fn make(&mut self, argument: &Argument, to: u8, list_at: i32) {
        let at = self.parameter_at;
        let load = |word, is_pair| Op::LoadConstant(to, at.bank, at.word(word).offset, is_pair);
        // An offset into the memory of a launch never carries into the upper half.
        let add = |bytes: u32| (bytes != 0).then_some(Op::Add(to, to, bytes));
        match *argument {
            Argument::Constant32(value) => self.code.push(Op::Set(to, value)),
            Argument::Constant64(value) => {
                self.code.extend([Op::Set(to, value as u32), Op::Set(to + 1, (value >> 32) as u32)])
            }
            Argument::Register(register) => self.fetch(to, register),
            Argument::Pair(lower) => lower.halves(true).zip(to..).for_each(|(from, to)| self.fetch(to, from)),
            Argument::Holds(ref guards) => self.holds(to, guards),
            Argument::Predicates => self.code.push(Op::PackPredicates(to, 0x7f)),
            Argument::Bank { bank, offset } => self.code.push(Op::LoadConstant(to, bank, offset, false)),
            Argument::Address(_, address) => self.address(to, address),
            Argument::Launch32(word) => self.code.push(load(word, false)),
            Argument::Launch64(word, bytes) => {
                self.code.extend([load(word, true)].into_iter().chain(add(bytes)));
            }
            Argument::Sum(slot) => {
                self.make(&Argument::Pair(Register::Uniform(self.storage.base)), to, 0);
                self.code.extend(add((self.storage.slot_count + slot) * 8));
            }
            Argument::List(ref registers) if registers.is_empty() => {
                self.make(&Argument::Constant64(0), to, 0)
            }
            Argument::List(ref registers) => {
                for (&register, at) in registers.iter().zip((list_at..).step_by(4)) {
                    let from = self.readable(register, to);
                    self.code.push(self.frame.store(at, from, false));
                }
                let stack_pointer = self.readable(self.frame.stack_pointer, to);
                self.code.push(Op::Add(to, stack_pointer, list_at as u32));
                self.code.push(Op::Set(to + 1, registers.len() as u32));
            }
        }
    }

    fn fetch(&mut self, to: u8, from: Register) {
        self.code.push(match from {
            Register::General(r) => {
                self.frame.slot(r).map_or(Op::Move(to, r), |at| self.frame.load(to, at, false))
            }
            Register::Uniform(u) => Op::FromUniform(to, u),
            predicate => return self.holds(to, &[Guard { predicate, negated: false }]),
        });
    }

    /// A general register that holds the program's `register`: itself, or else `spare`.
    fn readable(&mut self, register: Register, spare: u8) -> u8 {
        if matches!(register, Register::General(number) if self.frame.slot(number).is_none()) {
            return register.number();
        }
        self.fetch(spare, register);
        spare
    }

    fn holds(&mut self, to: u8, guards: &[Guard]) {
        let uniform = self.storage.amount;
        self.code.push(Op::Set(to, 1));
        for guard in guards {
            if guard.predicate.is_uniform() {
                self.code.push(Op::USet(uniform, 1));
                self.code.push_if(guard.inverse(), Op::USet(uniform, 0));
                self.code.push(Op::AndUniform(to, uniform));
            } else {
                self.code.push_if(guard.inverse(), Op::Set(to, 0));
            }
        }
    }

    /// It adds with wide products, which need no predicate for the carry.
    fn address(&mut self, to: u8, Address { base, scale, uniform, offset, is_wide }: Address) {
        let scratch = self.frame.scratch;
        if !is_wide {
            let lower = base.map_or(RZ, |part| self.readable(part.register, to));
            self.code.push(Op::Move(to + 1, RZ));
            self.code.push(match scale {
                1 => Op::Add(to, lower, offset as u32),
                _ => Op::MultiplyAdd(to, lower, scale.into(), RZ),
            });
            self.code.extend((scale != 1 && offset != 0).then_some(Op::Add(to, to, offset as u32)));
            return self.code.extend(uniform.map(|part| Op::AddUniform(to, part.register.number())));
        }
        let mut parts =
            Vec::from_iter(base.map(|it| (it, scale)).into_iter().chain(uniform.map(|it| (it, 1))));
        match parts.iter().position(|&(part, scale)| part.is_pair && scale == 1) {
            Some(at) => {
                self.make(&Argument::Pair(parts.remove(at).0.register), to, 0);
                if offset != 0 {
                    self.code
                        .extend([Op::Set(scratch, offset as u32), Op::WideMultiplyAdd(to, scratch, 1, true)]);
                }
            }
            None => self.make(&Argument::Constant64(i64::from(offset) as u64), to, 0),
        }
        for (part, scale) in parts {
            let lower = self.readable(part.register, scratch);
            self.code.push(Op::WideMultiplyAdd(to, lower, scale.into(), false));
            if part.is_pair {
                let upper = self.readable(part.register.next(), scratch);
                self.code.push(Op::MultiplyAdd(to + 1, upper, scale.into(), to + 1));
            }
        }
    }
}
