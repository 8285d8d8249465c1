//! The code that sets counters up when a warp starts, and the code that increments one.

use super::counters::{Counter, Unit};
use super::parameter::InBank;
use super::scratch::{Borrowed, Site};
use super::storage::Storage;
use crate::analysis::Kernel;
use crate::arch::{Op, PT, RZ, Scheduler, Word};
use crate::types::{Guard, Refusal, Register, RegisterSet};

/// The stack that an increment may use below the stack pointer, and where its pair and its predicate's register go.
pub const SPILL_BYTES: u32 = 16;
const PAIR_AT: i32 = -8;
const SAVED_AT: i32 = -12;
/// The sets between the first blocks of neighbouring SMs. It is odd, so that a grid that is one block wide still
/// reaches every set.
const SM_SPACING: u32 = 9;

/// Generates the code for the counters of one kernel, whose instructions are encoded as `words`.
pub struct CounterCode<'a> {
    pub kernel: &'a Kernel,
    pub words: &'a [Word],
    pub storage: &'a Storage,
    pub parameter_at: InBank,
    pub stack_pointer: Register,
}

impl CounterCode<'_> {
    pub fn scheduler(&self, scoreboard: u8) -> Scheduler {
        let mut code = Scheduler::new(self.kernel.arch(), scoreboard);
        code.private = self.storage.registers().chain([self.storage.one]).map(Register::Uniform).collect();
        code.constants = self.storage.ones.map_or(RegisterSet::EMPTY, |pair| Register::General(pair).pair());
        code
    }

    pub fn prologue(&self) -> Result<Vec<Word>, Refusal> {
        let (storage, mut code) = (self.storage, self.scheduler(0));
        let (read_ids, locate) = self.find_set();
        code.extend(read_ids.into_iter().filter(|_| storage.needs_base));
        code.extend(storage.ones.into_iter().flat_map(|pair| [Op::Set(pair, 1), Op::Set(pair + 1, 0)]));
        code.extend(storage.registers().map(|register| Op::USet(register, 0)));
        code.extend(locate.into_iter().filter(|_| storage.needs_base));
        code.extend(self.set_one());
        code.finish()
    }

    /// Only counters in pairs need that register.
    pub fn set_one(&self) -> Option<Op> {
        (!self.storage.pairs.is_empty()).then_some(Op::USet(self.storage.one, 1))
    }

    /// Computes the address of the warp's set where the prologue has not, in a warp that is converged.
    pub fn locate(&self, scoreboard: u8) -> Result<Vec<Word>, Refusal> {
        let ((read_ids, locate), mut code) = (self.find_set(), self.scheduler(scoreboard));
        code.extend(read_ids.into_iter().chain(locate).chain(self.set_one()));
        code.finish()
    }

    /// Reads the SM's id and the block's index, and computes from them the address of the warp's set of counters.
    /// Atomics on one cache line are serialised, so the blocks on one SM are spread over sets too.
    pub fn find_set(&self) -> ([Op; 2], [Op; 6]) {
        let (&Storage { base, amount: index, one: other, .. }, at) = (self.storage, self.parameter_at);
        let locate = [
            Op::LoadUniform(base, at.bank, at.offset, true),
            Op::UMultiplyAdd(index, other, SM_SPACING, false),
            Op::LoadUniform(other, at.bank, at.offset + 8, false),
            Op::UAnd(index, other),
            Op::LoadUniform(other, at.bank, at.offset + 12, false),
            Op::UIndex(base, index, other),
        ];
        ([Op::SmId(other), Op::BlockX(index)], locate)
    }

    /// Gives a uniform register with what this execution adds to `counter`.
    fn amount(&self, code: &mut Scheduler, counter: &Counter) -> u8 {
        let amount = self.storage.amount;
        if counter.adds_one() {
            return self.storage.one;
        }
        counter.guard.inspect(|_| code.after_program(self.words[counter.place(self.kernel)].wait_mask()));
        lanes_where(code, amount, counter.guard);
        code.push(Op::UCountBits(amount));
        if counter.unit == Unit::Warps {
            code.extend([Op::UAdd(amount, 31), Op::UShiftRight(amount, 5)]);
        }
        amount
    }

    /// The id of the instruction before which the code goes, and the code.
    pub fn add_to_register(
        &self,
        counter: &Counter,
        register: u8,
        byte: Option<u8>,
    ) -> Result<(usize, Vec<Word>), Refusal> {
        let (id, mut code) = (counter.place(self.kernel), self.scheduler(0));
        let (amount, unit) = (self.amount(&mut code, counter), 1 << (8 * byte.unwrap_or(0)));
        code.push(match byte {
            Some(_) if counter.adds_one() => Op::UAdd(register, unit),
            _ => Op::UMultiplyAdd(register, amount, unit, byte.is_none()),
        });
        // A block has one counter that adds one. Any other in it computes its amount first, which takes long enough.
        // A warp may leave the converged path before the last instruction, but then it takes a branch.
        let is_followed = counter.adds_one() && counter.before.is_none();
        let end = if is_followed { self.kernel.blocks()[counter.block].ids.end } else { id };
        Ok((id, code.finish_before(&self.words[id..end])?))
    }

    pub fn add_to_memory(&self, counter: &Counter, site: &Site, slot: u32) -> Result<Vec<Word>, Refusal> {
        let (&Site { predicate, saved_in, pair, waits, .. }, mut code) =
            (site, self.scheduler(site.scoreboard));
        let spills = [(pair, PAIR_AT, true), (saved_in, SAVED_AT, false)].into_iter();
        let spills =
            spills.filter_map(|(it, at, is_pair)| Some((it.filter(|it| it.spill)?.register, at, is_pair)));
        code.program_may_write(site.registers());
        if waits != 0 || saved_in.is_some() || site.spills() {
            code.after_program(waits);
        }
        code.extend(
            spills.clone().map(|(r, at, is_pair)| Op::StoreLocal(self.stack_pointer, at, r, is_pair)),
        );
        code.extend(saved_in.map(|it| Op::FromPredicate(it.register, predicate)));

        let amount = self.amount(&mut code, counter);
        let has_elect = code.arch.features.elect;
        code.extend(has_elect.then_some(Op::Elect(predicate)));
        if let Some(Borrowed { register, .. }) = pair {
            let lower =
                if counter.adds_one() { Op::Set(register, 1) } else { Op::FromUniform(register, amount) };
            code.push(lower);
            match has_elect {
                true => code.push(Op::Set(register + 1, 0)),
                false => code.elect(predicate, register + 1, self.storage.amount),
            }
        }
        let value =
            pair.map(|it| it.register).or(self.storage.ones).expect("a site has one of the two pairs");
        code.push_if(Guard::on(predicate), Op::AtomicAdd(self.storage.base, RZ, slot as usize * 8, value));

        // R2P would do, but it loses a write to any other predicate that is still in flight.
        code.extend(saved_in.map(|it| Op::AtLeast(predicate, it.register, 1)));
        code.extend(spills.map(|(r, at, is_pair)| Op::LoadLocal(r, self.stack_pointer, at, is_pair)));
        code.finish()
    }
}

/// Leaves in the uniform register `lanes` the mask of the active lanes in which `guard` holds.
pub fn lanes_where(code: &mut Scheduler, lanes: u8, guard: Option<Guard>) {
    code.push(Op::Ballot(lanes, guard.filter(|it| !it.predicate.is_uniform()).unwrap_or(Guard::on(PT))));
    if let Some(guard) = guard.filter(|it| it.predicate.is_uniform()) {
        code.push_if(guard.inverse(), Op::USet(lanes, 0));
    }
}
