//! The code that adds a warp's counters in uniform registers to memory when its active threads all exit.
//!
//! Each active lane takes one counter, so one atomic instruction adds up to 24 of them. With fewer
//! lanes the code loops. It clears the registers, since other threads of the warp may exit later.

use super::increment::CounterCode;
use super::scratch::ExitGroup;
use super::storage::{BYTES_PER_REGISTER, Location, Storage};
use crate::arch::{ALL_SCOREBOARDS, Op, PREDICATES, PT, RZ, Scheduler, Word};
use crate::types::{Guard, Refusal};

const SLOT_BYTES: usize = 8;
/// The last predicate holds the outcome of each test. Each other one selects a register.
const TEST: u8 = PREDICATES - 1;
const SELECTORS: usize = TEST as usize;
/// The loop is too slow for this many registers of bytes, unless this many lanes are active.
const MANY_REGISTERS: usize = 3;
const MANY_LANES: u32 = 4;
/// With more registers to clear, it pays to test first whether the whole warp exits.
const MANY_TO_CLEAR: usize = 8;
/// One lane adds so few counters sooner than all of them can share the work.
const FEW: usize = 3;

/// If many warps `may_be_idle`, it first tests whether there is anything to add.
pub fn flush(counters: &CounterCode, group: &ExitGroup, may_be_idle: bool) -> Result<Vec<Word>, Refusal> {
    let (storage, mut code) = (counters.storage, counters.scheduler(0));
    // `rank` is a lane's number among the active ones, and `stride` the bytes of one slot for each of those.
    let ([rank, other], stride) = (group.singles, storage.amount);
    let has_lanes =
        |lanes| [Op::FromUniform(other, stride), Op::AtLeast(TEST, other, lanes * SLOT_BYTES as u32)];
    // The lanes that exit have no live register, but an earlier instruction may still be using one.
    code.wait(ALL_SCOREBOARDS);
    if may_be_idle && storage.registers().count() <= MANY_TO_CLEAR {
        let sources = [RZ].into_iter().chain(std::iter::repeat(other));
        code.extend(
            sources.zip(storage.registers()).map(|(source, it)| Op::OrUniform(TEST, other, source, it)),
        );
        code.push_if(Guard::on(TEST).inverse(), Op::Exit);
    }
    let is_few = storage.locations.len() - storage.in_memory().len() <= FEW;
    code.extend((!is_few).then_some(Op::LowerLanes(rank)));
    let (read_ids, locate) = counters.find_set();
    code.extend(read_ids.into_iter().chain(locate).filter(|_| !storage.needs_base));
    if is_few {
        by_one_lane(&mut code, storage, group, true);
    } else {
        code.extend([Op::Ballot(stride, Guard::on(PT)), Op::AndUniform(rank, stride), Op::CountBits(rank)]);
        code.extend([Op::UCountBits(stride), Op::UMultiply(stride, SLOT_BYTES as u32)]);
        let (many_lanes, bytes_done) = (code.label(), code.label());
        if storage.bytes.len() >= MANY_REGISTERS {
            code.extend(has_lanes(MANY_LANES));
            code.push_to(Some(Guard::on(TEST)), Op::Branch, many_lanes);
            by_one_lane(&mut code, storage, group, false);
            code.push_to(None, Op::Branch, bytes_done);
            code.place(many_lanes);
        }
        by_all_lanes(&mut code, storage, group, true);
        code.place(bytes_done);
        by_all_lanes(&mut code, storage, group, false);
    }

    if storage.registers().count() > MANY_TO_CLEAR {
        code.extend(has_lanes(32));
        code.push_if(Guard::on(TEST), Op::Exit);
    }
    code.extend(storage.registers().map(|it| Op::USet(it, 0)).chain(counters.set_one()).chain([Op::Exit]));
    code.finish()
}

/// Has one lane add every byte, and perhaps every pair. That is also faster than the loop if few lanes are active, as
/// after `if (threadIdx.x == 0)`.
fn by_one_lane(code: &mut Scheduler, storage: &Storage, group: &ExitGroup, with_pairs: bool) {
    let (packed, value, mut unpacking) = (group.singles[1], group.pair, None);
    match with_pairs || code.arch.features.elect {
        true => code.elect(TEST, group.singles[0], storage.amount),
        // The loop for the pairs needs the ranks, which are known.
        false => code.push(Op::Equal(TEST, group.singles[0], 0, None)),
    }
    let mut counters = Vec::from_iter(storage.slots.iter().zip(&storage.locations));
    counters.sort_unstable_by_key(|it| it.0);
    for (&slot, &location) in counters {
        match location {
            Location::Register { register, byte: Some(byte) } => {
                let before = unpacking.replace(register);
                code.extend(before.is_none().then_some(Op::Set(value + 1, 0)));
                code.extend((before != unpacking).then_some(Op::FromUniform(packed, register)));
                code.push(Op::Byte(value, packed, byte.into()));
            }
            Location::Register { register, .. } if with_pairs => {
                code.extend([0, 1].map(|half| Op::FromUniform(value + half, register + half)));
            }
            _ => break,
        }
        code.push_if(Guard::on(TEST), Op::AtomicAdd(storage.base, RZ, slot as usize * SLOT_BYTES, value));
    }
}

/// The loop that adds the counters in bytes, or else those in pairs.
fn by_all_lanes(code: &mut Scheduler, storage: &Storage, group: &ExitGroup, in_bytes: bool) {
    let (registers, per_register, halves, first_slot) = match in_bytes {
        true => (&storage.bytes, BYTES_PER_REGISTER, 1, 0),
        false => (&storage.pairs, 1, 2, storage.bytes.len() * BYTES_PER_REGISTER),
    };
    if registers.is_empty() {
        return;
    }
    let ([rank, offset], value, top) = (group.singles, group.pair, code.label());
    let selectors = registers.len().min(SELECTORS);
    let bytes_of = |registers: usize| (registers * per_register * SLOT_BYTES) as u32;

    // Eight times the lane's rank is both the offset of its slot and the shift to its byte.
    code.extend([Op::Set(value + 1, 0), Op::MultiplyAdd(offset, rank, SLOT_BYTES as u32, RZ)]);
    code.place(top);
    code.extend((0..selectors).map(|n| Op::AtLeast(n as u8, offset, bytes_of(n + 1))));
    for (number, registers) in registers.chunks(SELECTORS).enumerate() {
        for half in 0..halves {
            let mut moves = registers.iter().map(|register| Op::FromUniform(value + half, register + half));
            code.extend(moves.next());
            (0..)
                .zip(moves.chain([Op::Set(value + half, 0)]))
                .for_each(|(p, op)| code.push_if(Guard::on(p), op));
        }
        match in_bytes {
            true => code.extend([Op::ShiftRight(value, offset), Op::And(TEST, value, value, 0xff)]),
            false => code.push(Op::EitherNonzero(TEST, value, value + 1)),
        }
        let at = first_slot * SLOT_BYTES + bytes_of(number * SELECTORS) as usize;
        code.push_if(Guard::on(TEST), Op::AtomicAdd(storage.base, offset, at, value));
    }
    code.extend([Op::AddUniform(offset, storage.amount), Op::AtLeast(TEST, offset, bytes_of(selectors))]);
    code.push(Op::AnyFalse(TEST));
    code.push_to(Some(Guard::on(TEST)), Op::Branch, top);
}
