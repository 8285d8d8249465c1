//! Checks a tool's calls against the kernel, and turns them into what a back end gets.

use anyhow::{Context, Result, bail, ensure};
use gpuinst_sass::probing::{self, Argument, Assignment, Probing, Side, WarpEnd};
use gpuinst_sass::{Access, Bound, Control, FastPathRun, Guard, Instruction, Kernel, Register, RegisterSet};

use crate::Within;
use crate::arg::Source;
use crate::fast_path::{self, BANKS};
use crate::needs::Needs;
use crate::probe::{Call, Condition, Probe, Returned};

const RZ: Register = Register::General(255);
const URZ: Register = Register::URZ;

#[derive(Debug)]
pub(crate) struct Lowering<'a> {
    kernel: &'a Kernel,
    /// `None` where nothing will run, so that context buffers have no address.
    context_id: Option<u64>,
    /// The registers and predicates that exist, once a call has asked for one.
    existing: Option<RegisterSet>,
    probing: Probing,
    probes: Vec<Probe>,
    pub needs: Needs,
}

impl<'a> Lowering<'a> {
    pub fn new(kernel: &'a Kernel, context_id: Option<u64>) -> Self {
        let (probing, probes, needs) = Default::default();
        Self { kernel, context_id, existing: None, probing, probes, needs }
    }

    pub fn finish(self) -> (Probing, Vec<Probe>, Needs) {
        let (launch_words, sum_slots) = (self.needs.word_count(), self.needs.sum_slots);
        (Probing { launch_words, sum_slots, ..self.probing }, self.probes, self.needs)
    }

    pub fn remove(&mut self, instruction: &Instruction) -> Result<()> {
        let always_leaves = instruction.control() != Control::Next && instruction.conditions().is_empty();
        ensure!(!always_leaves, "it cannot be removed, because no thread is meant to go on from it");
        self.probing.removed.push(instruction.id());
        Ok(())
    }

    pub fn fast_path(&mut self, run: &[Instruction], bounds: Vec<Bound>, tests: &[Call<bool>]) -> Result<()> {
        let (first, calls) = (run[0].id(), self.probing.calls.len());
        for test in tests {
            ensure!(!test.if_guard, "all active threads make the test of a shortcut");
            self.call(&run[0], Side::Before, test, Vec::new())?;
        }
        let tests = self.probing.calls.split_off(calls);
        self.add_fast_path(FastPathRun {
            first,
            last: first + run.len() - 1,
            bounds,
            tests,
            addresses: Vec::new(),
        })
    }

    pub fn fast_path_within(
        &mut self,
        at: &Instruction,
        all: &[Within],
        otherwise: &[Call<bool>],
    ) -> Result<()> {
        match all.iter().map(|it| it.lower(at, &mut self.needs)).collect::<Option<Vec<_>>>() {
            Some(addresses) if !addresses.is_empty() => self.add_fast_path(FastPathRun {
                first: at.id(),
                last: at.id(),
                addresses,
                ..Default::default()
            }),
            _ if otherwise.is_empty() => Ok(()),
            _ => self.fast_path(std::slice::from_ref(at), Vec::new(), otherwise),
        }
    }

    fn add_fast_path(&mut self, fast_path: FastPathRun) -> Result<()> {
        let existing = *self.existing.get_or_insert_with(|| self.kernel.existing_registers());
        fast_path::add(&mut self.probing.fast_paths, (self.kernel, existing), fast_path)
    }

    /// Only threads in which `only_if` holds make the call.
    pub fn call<R>(
        &mut self,
        at: &Instruction,
        side: Side,
        call: &Call<R>,
        mut only_if: Vec<Guard>,
    ) -> Result<()> {
        ensure!(
            side != Side::After || at.falls_through(),
            "no thread goes on from it, so no probe can follow it"
        );
        if call.if_guard {
            only_if.extend(guard(at, side)?.filter(|guard| !only_if.contains(guard)));
        }
        let mut more = match call.also_if {
            Some(Condition::TakesPart(index)) => Vec::from_iter(access(at, index)?.only_if),
            Some(Condition::Taken) => at.conditions(),
            None => Vec::new(),
        };
        more.retain(|guard| !only_if.contains(guard));
        only_if.extend(more);
        let arguments = call.arguments.iter().map(|source| self.argument(at, side, source));
        let arguments = arguments.collect::<Result<_>>()?;
        let result =
            call.result.map(|(register, returned)| self.assignment(register, returned)).transpose()?;
        if let Some(Assignment { register, .. }) = result.filter(|result| result.register.is_uniform()) {
            let is_whole_warp = only_if.iter().all(|guard| guard.predicate.is_uniform());
            ensure!(
                is_whole_warp,
                "{register} belongs to the warp, and only some of its threads would assign to it"
            );
        }
        let probe = self.probes.iter().position(|&known| known == call.probe).unwrap_or_else(|| {
            self.probes.push(call.probe);
            self.probes.len() - 1
        });
        self.probing.calls.push(probing::Call { id: at.id(), side, probe, only_if, arguments, result });
        Ok(())
    }

    /// `count` uniform pairs for a warp's values, if it can have them and a call at its end.
    pub fn follow_warps(&mut self, count: usize) -> Option<Vec<Register>> {
        let mut pairs = self.kernel.pairs_for_warps(count + 1).filter(|_| self.probing.warp_end.is_none())?;
        self.probing.warp_end = Some(WarpEnd { pair: pairs.pop()?, calls: Vec::new() });
        Some(pairs)
    }

    /// What a warp calls if its last threads leave through `exit`.
    pub fn call_last(&mut self, exit: &Instruction, call: &Call) -> Result<()> {
        ensure!(call.result.is_none(), "nothing can be assigned when a warp ends");
        self.call(exit, Side::Before, &Call { if_guard: false, also_if: None, ..call.clone() }, Vec::new())?;
        let call = self.probing.calls.pop();
        self.probing.warp_end.as_mut().context("no warp is followed")?.calls.extend(call);
        Ok(())
    }

    fn argument(&mut self, at: &Instruction, side: Side, source: &Source) -> Result<Argument> {
        Ok(match *source {
            Source::Constant { bits, is_wide: true } => Argument::Constant64(bits),
            Source::Constant { bits, is_wide: false } => Argument::Constant32(bits as u32),
            Source::Register(register) => Argument::Register(self.readable(register)?),
            Source::Predicate(predicate) => {
                ensure!(predicate.is_predicate(), "{predicate} is no predicate");
                Argument::Register(self.readable(predicate)?)
            }
            Source::Pair(RZ | URZ) => Argument::Constant64(0),
            Source::Pair(lower) => Argument::Pair(self.pair(lower)?),
            Source::Guard => Argument::Holds(guard(at, side)?.into_iter().collect()),
            Source::Taken => {
                ensure!(side != Side::After, "whether it is taken can only be asked before it");
                ensure!(at.control() != Control::Next, "it is no branch, call, return or exit");
                ensure!(at.is_decided_by_conditions(), "its predicates do not tell whether it is taken");
                Argument::Holds(at.conditions())
            }
            Source::TakesPart(index) => {
                Argument::Holds(guard(at, side)?.into_iter().chain(access(at, index)?.only_if).collect())
            }
            Source::Predicates => Argument::Predicates,
            Source::Bank { bank, offset } => match u16::try_from(offset) {
                Ok(offset) if bank < BANKS && offset.is_multiple_of(4) => Argument::Bank { bank, offset },
                _ => bail!("c[{bank:#x}][{offset:#x}] is no word of a constant bank"),
            },
            Source::Address(index) => {
                let address = access(at, index)?.address;
                let address =
                    address.with_context(|| format!("its memory operand {index} has no address"))?;
                let is_overwritten = side == Side::After && !(at.writes() & address.registers()).is_empty();
                ensure!(!is_overwritten, "it overwrites its address, which can only be passed before it");
                Argument::Address(index, address)
            }
            Source::List(ref registers) => Argument::List(
                registers.iter().map(|&register| self.readable(register)).collect::<Result<_>>()?,
            ),
            Source::Value { key, is_wide: true } => Argument::Launch64(self.needs.value(key), 0),
            Source::Value { key, is_wide: false } => Argument::Launch32(self.needs.value(key)),
            Source::Channel { key, is_open } => {
                ensure!(is_open, "its channel or trace was not opened in at_init");
                Argument::Launch64(self.needs.value(key), 0)
            }
            Source::Buffer { key, element_bytes, index } => {
                let bytes = index.checked_mul(element_bytes).and_then(|bytes| u32::try_from(bytes).ok());
                let bytes = bytes.with_context(|| format!("no launch buffer can have an element {index}"))?;
                Argument::Launch64(self.needs.buffer(key, element_bytes, index + 1), bytes)
            }
            Source::Sum { key, element_bytes, index } => {
                Argument::Sum(self.needs.sum(key, element_bytes, index))
            }
            Source::Context { ref addresses, element_bytes, index } => {
                let Some(id) = self.context_id else { return Ok(Argument::Constant64(0)) };
                let (address, length) = addresses.in_context(id)?;
                ensure!(index < length, "a context buffer of {length} elements has no element {index}");
                Argument::Constant64(address + (index * element_bytes) as u64)
            }
        })
    }

    fn assignment(&mut self, register: Register, returned: Returned) -> Result<Assignment> {
        match (returned, register.is_predicate()) {
            (Returned::Flag, false) => {
                bail!("a bool cannot be assigned to {register}, which is no predicate")
            }
            (Returned::Word | Returned::Wide, true) => bail!("a number cannot be assigned to {register}"),
            (Returned::Wide, false) => self.pair(register)?,
            _ => self.variable(register)?,
        };
        Ok(Assignment { register, is_pair: returned == Returned::Wide })
    }

    fn readable(&mut self, register: Register) -> Result<Register> {
        match register {
            RZ | URZ | Register::Predicate(7) | Register::UniformPredicate(7) => Ok(register),
            _ => self.variable(register),
        }
    }

    fn pair(&mut self, lower: Register) -> Result<Register> {
        ensure!(!lower.is_predicate(), "{lower} cannot start a pair");
        self.variable(lower)?;
        self.variable(lower.next())?;
        Ok(lower)
    }

    fn variable(&mut self, register: Register) -> Result<Register> {
        let existing = self.existing.get_or_insert_with(|| self.kernel.existing_registers());
        ensure!(existing.contains(register), "the kernel has no register {register}");
        Ok(register)
    }
}

fn access(at: &Instruction, index: usize) -> Result<Access> {
    let accesses = at.accesses();
    let lacking = || format!("it has {} memory operands, and none with index {index}", accesses.len());
    accesses.get(index).copied().with_context(lacking)
}

fn guard(at: &Instruction, side: Side) -> Result<Option<Guard>> {
    let is_overwritten = |guard: Guard| side == Side::After && at.writes().contains(guard.predicate);
    ensure!(
        !at.guard().is_some_and(is_overwritten),
        "it overwrites its guard, which can only be used before it"
    );
    Ok(at.guard())
}
