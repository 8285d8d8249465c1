//! The code of one call: save, make the arguments, run the probe, restore.

use super::allocation::{Allocation, Convention, Place};
use super::arguments::Arguments;
use super::body::{Body, ProbeCode};
use super::bounds;
use super::frame::Frame;
use crate::arch::{BARRIERS, FIRST_ARGUMENT, Op, PT, RETURN_ADDRESS, RZ, STACK_POINTER, Scheduler, Word};
use crate::decode::Instruction;
use crate::rewrite::edits::{FastPath, Usage};
use crate::rewrite::parameter::InBank;
use crate::rewrite::probing::{Argument, Assignment, Call, FastPathRun};
use crate::rewrite::scratch::Scratch;
use crate::rewrite::storage::Storage;
use crate::rewrite::tracking::Tracking;
use crate::types::{Guard, Refusal, Register, RegisterSet};

/// How many of a probe's latest copies a place tries before it makes another.
const COPIES_TRIED: usize = 16;
/// A new copy costs as much as this share of its instructions does.
const COPY_COST_DIVISOR: usize = 8;
/// A copy serves several places, so it has fixed scoreboards: this many of the kernel's least used.
const SHARED_SCOREBOARDS: usize = 2;

/// A probe that is called, in one choice of registers.
pub struct SharedCopy<'a> {
    body: &'a Body,
    allocation: Allocation,
    pub words: Vec<Word>,
}

/// Generates the calls of one kernel.
pub struct CallBuilder<'a> {
    scratch: &'a Scratch<'a>,
    storage: &'a Storage,
    parameter_at: InBank,
    /// The convergence barriers that the kernel never names.
    barriers: Vec<u8>,
    pub copies: Vec<SharedCopy<'a>>,
    pub usage: Usage,
}

impl<'a> CallBuilder<'a> {
    pub fn new(scratch: &'a Scratch, storage: &'a Storage, parameter_at: InBank) -> Self {
        let barrier =
            |it: &Instruction| Some(it.word.field(scratch.kernel.arch().operands.barrier(it.word)?));
        let used = scratch.kernel.instructions().iter().filter_map(barrier).fold(0, |all, it| all | 1 << it);
        let barriers = (0..BARRIERS).rev().filter(|barrier| used >> barrier & 1 == 0).collect();
        Self { scratch, storage, parameter_at, barriers, copies: Vec::new(), usage: Usage::default() }
    }

    /// The call, made with whichever of `bodies` costs least.
    pub fn call(&mut self, call: &Call, bodies: &'a [Body], place: &Place) -> Result<Vec<Word>, Refusal> {
        let (&mut Self { scratch, storage, parameter_at, .. }, in_flight) = (&mut *self, place.in_flight);
        let (arch, instruction) = (scratch.kernel.arch(), &scratch.kernel.instructions()[call.id]);
        self.check(call, place).map_err(|problem| instruction.refuse(problem))?;
        let no_register = || Refusal::NoRegister(instruction.offset());
        let (body, convention, allocation) = self.choose(call, bodies, place).ok_or_else(no_register)?;
        let own = |number: u8| allocation.number(Register::General(number));

        // Without a branch on a uniform predicate, such a condition goes through a thread's.
        let needs_predicate =
            !arch.features.branch_if_uniform && call.only_if.iter().any(|it| it.predicate.is_uniform());
        let free = place.usable - call.writes() - call.only_if.iter().map(|it| it.predicate).collect();
        let predicate = needs_predicate.then(|| place.cheapest(free, Register::Predicate(0), 1));
        let predicate = predicate.map(|it| it.ok_or_else(no_register)).transpose()?;

        let (borrowed, may_diverge) =
            (allocation.borrowed | predicate.into_iter().collect(), body.may_diverge(call));
        let exposed = if may_diverge { place.exposed } else { RegisterSet::EMPTY };
        let saved =
            ((if may_diverge { borrowed - RegisterSet::PER_WARP } else { borrowed }) & place.live) | exposed;
        let spare = place.usable - place.live - in_flight.tracked() - borrowed;
        let stack_pointer = scratch.stack_pointer;
        let mut frame =
            Frame::new(saved, spare, (stack_pointer, body.stack), [own(convention.scratch), storage.amount]);
        let list_at =
            |it: &Argument| if let Argument::List(list) = it { frame.reserve(list.len()) } else { 0 };
        let lists: Vec<i32> = call.arguments.iter().map(list_at).collect();

        let (mut reads, mut writes) = (call.reads(), borrowed | frame.registers | call.writes() | exposed);
        if frame.depth > 0 {
            // A probe with a frame of its own moves the stack pointer.
            let busy = if body.stack > 0 { in_flight.untracked() } else { in_flight.late_writes };
            if !scratch.has_stack_pointer || busy.contains(stack_pointer) {
                return Err(no_register());
            }
            if body.stack > 0 { &mut writes } else { &mut reads }.insert(stack_pointer);
        }
        // Restoring predicates through a mask would lose a write to any other that is in flight.
        for file in [RegisterSet::PREDICATES, RegisterSet::UNIFORM_PREDICATES] {
            if !((body.pinned | saved & RegisterSet::UNIFORM_PREDICATES) & file).is_empty() {
                reads |= file;
            }
        }
        let own_barriers = body.barriers.count_ones() as usize;
        if own_barriers + usize::from(may_diverge) > self.barriers.len() {
            return Err(
                instruction.refuse("cannot have a probe, because too few convergence barriers are free")
            );
        }

        let waits = in_flight.waits_for(reads, writes);
        let scoreboards = scratch.idle_scoreboards(in_flight.held & !waits);
        let mut code = Scheduler::new(arch, scoreboards[0]);
        let unsettled = if place.is_settled { 0 } else { arch.timing.program };
        // Where the scheduler sees every instruction, only those that meet the program's registers wait for it.
        let is_scheduled = !body.additions.is_empty() && !may_diverge && waits == 0 && saved.is_empty();
        if is_scheduled && unsettled > 0 {
            code.program_may_write(
                (reads | writes)
                    - body.elected(arch).map(|it| it.with_number(allocation.number(it))).collect(),
            );
        }
        code.start_after(in_flight.mma_cycles(reads | writes).max(if is_scheduled { 0 } else { unsettled }));
        code.wait(waits);
        let is_early = place.id == 0 && stack_pointer == STACK_POINTER;
        code.extend((is_early && frame.depth > 0).then(|| arch.load_stack_pointer(stack_pointer)));
        frame.save(&mut code);
        let make = |code: &mut Scheduler, argument: &Argument, to, list_at| {
            Arguments { code, frame: &frame, storage, parameter_at }.make(argument, to, list_at);
        };
        for ((argument, &to), list_at) in call.arguments.iter().zip(&convention.arguments).zip(lists) {
            to.inspect(|&to| make(&mut code, argument, own(to), list_at));
        }
        if body.needs_copy_of(stack_pointer) {
            code.push(Op::FromUniform(own(STACK_POINTER.number()), stack_pointer.number()));
        }

        let [skipped, done, converged] = [(); 3].map(|()| code.label());
        if may_diverge {
            code.start_barrier(self.barriers[own_barriers], converged);
        }
        for guard in call.only_if.iter().rev().map(|guard| guard.inverse()) {
            match guard.predicate.is_uniform() {
                true => code.branch_if_uniform(
                    guard,
                    skipped,
                    predicate.map_or(PT, Register::number),
                    storage.amount,
                ),
                false => code.push_to(Some(guard), Op::Branch, skipped),
            }
        }
        self.run(&mut code, call, body, &allocation, &scoreboards)?;
        let result = call.result.map(|result| (result, own(FIRST_ARGUMENT)));
        if let Some((Assignment { register, is_pair }, to)) = result.filter(|_| !call.only_if.is_empty()) {
            // The threads that make no call assign the old value.
            code.push_to(None, Op::Branch, done);
            code.place(skipped);
            let old = if is_pair { Argument::Pair(register) } else { Argument::Register(register) };
            make(&mut code, &old, to, 0);
            code.place(done);
        } else {
            code.place(skipped);
        }
        code.extend(may_diverge.then(|| Op::AwaitBarrier(self.barriers[own_barriers])));
        code.place(converged);
        if !is_scheduled {
            let results = result.iter().flat_map(|&(to, first)| Register::General(first).halves(to.is_pair));
            code.probe_ends(results.collect());
        }
        frame.restore(&mut code, result);

        self.usage.registers |= borrowed | frame.registers;
        self.usage.stack = self.usage.stack.max(frame.depth);
        self.usage.spilling += usize::from(!(saved & RegisterSet::GENERAL).is_empty());
        code.finish()
    }

    /// The tests for the fast path of `run`, or `None` if its calls must always be made.
    pub fn fast_path(
        &mut self,
        run: &FastPathRun,
        probes: &[&'a ProbeCode],
        place: &Place,
    ) -> Result<Option<FastPath>, Refusal> {
        if run.tests.is_empty() {
            return bounds::fast_path(
                self.scratch,
                (self.parameter_at, self.storage.amount),
                run,
                place,
                &mut self.usage,
            );
        }
        let free = place.usable - place.live - place.in_flight.tracked() - place.in_flight.in_mma;
        let Some(register) = free.first_run(Register::Predicate(0), 1) else { return Ok(None) };
        let failed = Guard::on(register.number()).inverse();
        let branch = self.scratch.kernel.arch().branch_if_any(&[failed])?;
        let test = |call: &Call| {
            let call = Call { result: Some(Assignment { register, is_pair: false }), ..call.clone() };
            Ok([self.call(&call, &probes[call.probe].bodies, place)?, branch.clone()].concat())
        };
        let tests = run.tests.iter().map(test).collect::<Result<_, Refusal>>()?;
        Ok(Some(FastPath { first: run.first, last: run.last, tests, ..FastPath::default() }))
    }

    /// Whether the registers that the call names can be used here.
    fn check(&self, call: &Call, &Place { in_flight, exposed, .. }: &Place) -> Result<(), &'static str> {
        if !in_flight.owns(call.touched()) {
            return Err("has a probe that names a register which setmaxnreg has taken from the warp");
        }
        // With every load tracked, only `wgmma` is left, whose accumulators a probe may read while they change.
        let reads_early = self.scratch.tracking != Tracking::Everything
            && !((call.reads() | exposed) & in_flight.late_writes).is_empty();
        match reads_early || !(call.writes() & in_flight.untracked()).is_empty() {
            true => Err("has a probe that assigns to a register which is still in use"),
            false => Ok(()),
        }
    }

    fn choose(
        &self,
        call: &Call,
        bodies: &'a [Body],
        place: &Place,
    ) -> Option<(&'a Body, Convention, Allocation)> {
        // Arguments are read from uniform registers in place, so the probe cannot borrow those.
        let base = Register::Uniform(self.storage.base).halves(true).filter(|_| self.storage.needs_base);
        let sources = (call.touched() & RegisterSet::UNIFORM) | base.collect();
        let cheapest = |body: &'a Body| {
            let avoided = match (body.may_diverge(call), body.spills_uniforms) {
                (false, false) => sources,
                (true, false) => place.live & RegisterSet::PER_WARP,
                (true, true) => RegisterSet::EMPTY,
                (false, true) => return None,
            };
            let (convention, length) =
                (Convention::new(body, call, self.scratch.stack_pointer), body.words.len());
            let copies =
                self.copies.iter().rev().filter(|copy| std::ptr::eq(copy.body, body)).take(COPIES_TRIED);
            let old =
                copies.map(|copy| &copy.allocation).filter(|it| it.suits(&convention.groups, place, avoided));
            let new = Allocation::choose(&convention.groups, body.pinned, place, avoided);
            let copy_cost = if body.is_called { length / COPY_COST_DIVISOR } else { 0 };
            let all = old
                .map(|it| (it.cost(place), it))
                .chain(new.iter().map(|it| (it.cost(place) + copy_cost, it)));
            let (cost, allocation) =
                all.min_by_key(|choice| choice.0).map(|(cost, it)| (cost, it.clone()))?;
            Some((length + cost, (body, convention, allocation)))
        };
        let is_possible =
            |body: &&Body| body.serves(call) && (self.storage.ones.is_some() || !body.needs_ones());
        bodies
            .iter()
            .filter(is_possible)
            .filter_map(cheapest)
            .min_by_key(|choice| choice.0)
            .map(|choice| choice.1)
    }

    /// Adds the probe itself, or a call to a copy of it.
    fn run(
        &mut self,
        code: &mut Scheduler,
        call: &Call,
        body: &'a Body,
        allocation: &Allocation,
        scoreboards: &[u8],
    ) -> Result<(), Refusal> {
        let arch = self.scratch.kernel.arch();
        let renamed =
            |scoreboards| body.renamed(arch, |it| allocation.number(it), scoreboards, &self.barriers);
        if !body.additions.is_empty() {
            let &Storage { base, slot_count, ones, .. } = self.storage;
            code.constants = ones.map_or(RegisterSet::EMPTY, |pair| Register::General(pair).pair());
            for (word, addition) in renamed(scoreboards).into_iter().zip(&body.additions) {
                let Some((addition, slot)) = addition.and_then(|it| Some((it, it.slot(call)?))) else {
                    code.push_compiled(word);
                    continue;
                };
                let amount = addition.amount.map(|it| allocation.number(Register::General(it))).or(ones);
                let bytes = (slot_count as usize + slot as usize) * 8 + addition.offset;
                let add =
                    Op::AtomicAdd(base, RZ, bytes, amount.expect("the body was chosen for this kernel"));
                code.push_if(word.guard().unwrap_or(Guard::on(PT)), add);
            }
            return Ok(());
        }
        if !body.is_called {
            code.paste(&renamed(scoreboards));
            return Ok(());
        }
        let known =
            self.copies.iter().rposition(|it| std::ptr::eq(it.body, body) && it.allocation == *allocation);
        let (index, back) = (known.unwrap_or(self.copies.len()), code.label());
        if known.is_none() {
            let words = renamed(&self.scratch.scoreboards[..SHARED_SCOREBOARDS]);
            self.copies.push(SharedCopy { body, allocation: allocation.clone(), words });
        }
        let pair = allocation.number(Register::General(RETURN_ADDRESS));
        match arch.features.return_address {
            true => code.push_to(None, Op::ReturnAddress(pair), back),
            // The layout puts in the offset.
            false => code.extend([Op::Set(pair + 1, 0), Op::Set(pair, 0)]),
        }
        code.paste(&[arch.retarget(arch.single(Op::Call), 0, index)?]);
        code.place(back);
        Ok(())
    }
}
