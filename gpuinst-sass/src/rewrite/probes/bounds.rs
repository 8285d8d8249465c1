//! The comparisons with which a warp chooses between a fast path and the slow one.

use super::allocation::Place;
use super::frame::Frame;
use crate::analysis::Kernel;
use crate::arch::{Op, PT, RZ, Scheduler, Threshold, Value};
use crate::rewrite::edits::{FastPath, Usage};
use crate::rewrite::parameter::InBank;
use crate::rewrite::probing::{AddressBound, AddressLimits, Bound, FastPathRun, Holder};
use crate::rewrite::scratch::Scratch;
use crate::rewrite::tracking::Tracking;
use crate::types::{Format, Guard, Part, Refusal, Register, RegisterSet};

/// The bits of a shared address above these name a block of the cluster.
const OFFSET_IN_BLOCK: u32 = 0xff_ffff;

/// A fast path that holds no calls yet, or `None` if they must always be made. `place` is before its first instruction.
/// The register `uniform` holds nothing.
pub fn fast_path(
    scratch: &Scratch,
    (parameter_at, uniform): (InBank, u8),
    run: &FastPathRun,
    place: &Place,
    usage: &mut Usage,
) -> Result<Option<FastPath>, Refusal> {
    let (kernel, in_flight, mut reads) = (scratch.kernel, place.in_flight, run.reads());
    if scratch.tracking != Tracking::Everything && !(reads & in_flight.late_writes).is_empty() {
        return Err(kernel.instructions()[run.first].refuse("has a bound on a register that is still in use"));
    }
    let free = place.usable - reads - in_flight.in_mma;
    let Some(predicate) = place.cheapest(free, Register::Predicate(0), 1) else { return Ok(None) };
    let is_wide = |it: &AddressBound| matches!(it.limits, AddressLimits::Launch(_));
    let carry = match run.addresses.iter().any(is_wide) {
        true => place.cheapest(free - predicate.into(), Register::Predicate(0), 1),
        false => Some(predicate),
    };
    let Some(carry) = carry else { return Ok(None) };
    let is_general = |bound: &Bound| {
        matches!(bound.holder, Holder::Register(Register::General(_)))
            && (bound.format != Format::Bf16 || kernel.arch().features.bf16_comparison)
    };
    let needs_register = [predicate, carry].iter().any(|&it| place.live.contains(it))
        || !run.bounds.iter().all(is_general)
        || !run.addresses.iter().all(is_wide);
    let register = place.cheapest(free, Register::General(0), 1).filter(|_| needs_register);
    let borrowed: RegisterSet = register.into_iter().chain([predicate, carry]).collect();
    let (p, r) = (predicate.number(), register.map_or(RZ, Register::number));

    let (spare, stack_pointer) = (free - place.live - in_flight.tracked() - borrowed, scratch.stack_pointer);
    let frame = Frame::new(borrowed & place.live, spare, (stack_pointer, 0), [r, 0]);
    let has_stack =
        scratch.has_stack_pointer && run.first > 0 && !in_flight.late_writes.contains(stack_pointer);
    if needs_register && register.is_none() || frame.depth > 0 && !has_stack || !in_flight.owns(reads) {
        return Ok(None);
    }
    let borrowed = borrowed | frame.registers;
    (usage.registers, usage.stack) = (usage.registers | borrowed, usage.stack.max(frame.depth));
    if frame.depth > 0 {
        reads.insert(stack_pointer);
    }

    let scoreboard = scratch.idle_scoreboards(in_flight.held)[0];
    let [mut save, mut test, mut restore] = [(); 3].map(|()| Scheduler::new(kernel.arch(), scoreboard));
    save.start_after(in_flight.mma_cycles(reads).max(cycles_to_arrive(kernel, run.first, reads | borrowed)));
    save.wait(in_flight.waits_for(reads, borrowed));
    frame.save(&mut save);
    frame.restore(&mut restore, None);
    match run.addresses.is_empty() {
        true => compare(&mut test, &run.bounds, p, r),
        false => {
            compare_addresses(&mut test, parameter_at, &run.addresses, [p, carry.number()], [r, uniform])
        }
    }?;
    let tests = vec![[save.finish()?, test.finish()?].concat()];
    let restore = restore.finish()?;
    Ok(Some(FastPath { first: run.first, last: run.last, tests, restore, ..FastPath::default() }))
}

/// Leaves in `p` whether the thread is within all `bounds`, and branches if any thread is not.
fn compare(code: &mut Scheduler, bounds: &[Bound], p: u8, scratch: u8) -> Result<(), Refusal> {
    // A guarded comparison may leave the predicate as it is, so it cannot be the one that sets it.
    let is_preset = bounds.first().is_none_or(|bound| bound.only_if.is_some());
    code.extend(is_preset.then_some(Op::AtLeast(p, RZ, 0)));
    for (index, &Bound { holder, format, part, limit, only_if }) in bounds.iter().enumerate() {
        let (load, register) = match holder {
            Holder::Register(Register::General(number)) => (None, number),
            Holder::Register(uniform) => (Some(Op::FromUniform(scratch, uniform.number())), scratch),
            Holder::Bank { bank, offset } => (Some(Op::LoadConstant(scratch, bank, offset, false)), scratch),
        };
        let (mut so_far, guard) =
            (if index == 0 && !is_preset { PT } else { p }, only_if.unwrap_or(Guard::on(PT)));
        if format != Format::Bf16 || code.arch.features.bf16_comparison {
            code.extend(load);
            code.push_if(guard, Op::Within(p, so_far, register, format, part, limit));
            continue;
        }
        // Each half is the upper half of a float.
        let lower = (part != Part::Upper).then_some(Op::MultiplyAdd(scratch, register, 1 << 16, RZ));
        let upper = (part != Part::Lower).then_some(Op::And(PT, scratch, register, 0xffff_0000));
        for widen in lower.into_iter().chain(upper) {
            code.extend(load.into_iter().chain([widen]));
            let and = std::mem::replace(&mut so_far, p);
            code.push_if(guard, Op::Within(p, and, scratch, Format::F32, Part::Whole, limit));
        }
    }
    code.branch_if_any(Guard::on(p).inverse())
}

/// Leaves in `p` whether the thread is outside any of `bounds`, and branches if any thread is.
fn compare_addresses(
    code: &mut Scheduler,
    parameter_at: InBank,
    bounds: &[AddressBound],
    [p, carry]: [u8; 2],
    [scratch, uniform]: [u8; 2],
) -> Result<(), Refusal> {
    let has_operands = code.arch.features.constant_operands;
    let (always, never) = (Guard::on(PT), Guard::on(PT).inverse());
    let is_preset = bounds[0].only_if.is_some();
    code.extend(is_preset.then_some(Op::AtLeast(p, RZ, 1)));
    let mut so_far = if is_preset { Guard::on(p) } else { never };
    for &AddressBound { address, alignment, only_if, limits } in bounds {
        let base = address.base.map_or(RZ, |part| part.register.number());
        let mut fail = |code: &mut Scheduler, op: &dyn Fn(Guard) -> Op| {
            code.push_if(only_if.unwrap_or(always), op(std::mem::replace(&mut so_far, Guard::on(p))))
        };
        let fetch = |code: &mut Scheduler, InBank { bank, offset }| {
            code.extend((!has_operands).then_some(Op::LoadUniform(uniform, bank, offset, false)));
            if has_operands { Value::InBank(bank, offset) } else { Value::Uniform(uniform) }
        };
        let threshold =
            |value, is_upper, is_signed, lower_half| Threshold { value, is_upper, is_signed, lower_half };
        match limits {
            AddressLimits::Launch(words) => {
                if alignment > 1 {
                    fail(code, &|or| Op::AnyBits(p, or, base, alignment - 1));
                }
                for (word, is_upper) in words.into_iter().zip([false, true]) {
                    let lower = parameter_at.word(word);
                    let upper = InBank { offset: lower.offset + 4, ..lower };
                    let lower = fetch(code, lower);
                    code.push(Op::Beyond(carry, never, base, threshold(lower, is_upper, false, None)));
                    let upper = fetch(code, upper);
                    fail(code, &|or| {
                        Op::Beyond(p, or, base + 1, threshold(upper, is_upper, true, Some(carry)))
                    });
                }
            }
            AddressLimits::Shared { start, more } => {
                let dynamic = match has_operands {
                    true => Value::InBank(0, code.arch.dynamic_shared.at),
                    false => {
                        code.load_dynamic_shared(uniform, scratch);
                        Value::Uniform(uniform)
                    }
                };
                // Before sm_90, a shared address may scale its register.
                let is_scaled = address.scale != 1;
                code.extend(is_scaled.then_some(Op::MultiplyAdd(scratch, base, address.scale.into(), RZ)));
                let offset = (address.offset as u32).wrapping_sub(start);
                code.push(Op::Add(scratch, if is_scaled { scratch } else { base }, offset));
                code.extend(address.uniform.map(|part| Op::AddUniform(scratch, part.register.number())));
                code.push(Op::And(PT, scratch, scratch, OFFSET_IN_BLOCK));
                if alignment > 1 {
                    fail(code, &|or| Op::AnyBits(p, or, scratch, alignment - 1));
                }
                code.push(Op::Add(scratch, scratch, more.wrapping_neg() as u32));
                fail(code, &|or| Op::Beyond(p, or, scratch, threshold(dynamic, true, true, None)));
            }
        }
    }
    code.branch_if_any(Guard::on(p))
}

/// The cycles that must pass before the instruction `id` until what earlier ones write to `registers` can be used.
fn cycles_to_arrive(kernel: &Kernel, id: usize, registers: RegisterSet) -> u8 {
    let (timing, start) = (&kernel.arch().timing, kernel.blocks()[kernel.graph.block_of(id)].ids.start);
    let (mut passed, mut needed) = (0, timing.scoreboard);
    for earlier in kernel.instructions()[start..id].iter().rev() {
        passed += earlier.word.stall_cycles();
        if passed >= timing.program {
            return needed;
        }
        if !(earlier.writes() & registers).is_empty() {
            needed = needed.max(timing.of_program(earlier.family()).saturating_sub(passed));
        }
    }
    needed.max(timing.program - passed)
}
