//! Decides where each counter is stored while a warp runs.
//!
//! In memory, a launch has several sets of 64-bit slots, and each warp adds to one set.

use std::cmp::Reverse;
use std::ops::Range;

use super::counters::Counter;
use super::probing::Probing;
use super::scratch::{ExitGroup, Scratch, Site, Strategy};
use crate::analysis::Repeats;
use crate::arch::UNALLOCATED_UNIFORM_REGISTERS;
use crate::types::{Refusal, Register, RegisterSet};

pub const BYTES_PER_REGISTER: usize = 4;
/// A kernel with no loop and no more counters than this is faster without code at its exits.
const FEW: usize = 6;
/// Roughly the cycles that a warp pays for the cheapest addition to memory, and to clear and flush a pair.
const DIRECT_CYCLES: u32 = 30;
const PAIR_CYCLES: u128 = 20;

/// How often a profile says that each counter is incremented, and by how many warps in all.
pub struct Weights {
    pub each: Vec<u64>,
    pub warps: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// A uniform pair, or one byte of a uniform register. A byte is used for a block that each thread
    /// executes at most once, so that the count cannot exceed 32.
    Register { register: u8, byte: Option<u8> },
    /// Its slot in memory.
    Memory { slot: u32 },
}

impl Location {
    pub fn is_memory(self) -> bool {
        matches!(self, Self::Memory { .. })
    }
}

/// The slots of a set are in this order: bytes, pairs, the rest.
#[derive(Debug, Default)]
pub struct Storage {
    /// For each counter.
    pub locations: Vec<Location>,
    pub slots: Vec<u32>,
    pub slot_count: u32,
    /// The uniform registers that hold four counters each, and the pairs that hold one each.
    pub bytes: Vec<u8>,
    pub pairs: Vec<u8>,
    /// The uniform pair with the address of the warp's set.
    pub base: u8,
    /// Whether this address is computed at the start, for the counters and probes that add to memory.
    pub needs_base: bool,
    /// A uniform register for amounts that are computed, and any other short-lived value.
    pub amount: u8,
    /// A uniform register that holds 1, except while the address is computed.
    pub one: u8,
    /// A general pair that holds 1.
    pub ones: Option<u8>,
    /// Uniform registers that are left to probes.
    pub spare: RegisterSet,
    pub exits: Vec<ExitGroup>,
}

impl Storage {
    /// Up to `for_probes` uniform registers are left to the probes.
    pub fn assign(
        counters: &[Counter],
        weights: Option<&Weights>,
        sites: &[Result<Site, Refusal>],
        scratch: &mut Scratch,
        probing: &Probing,
        for_probes: usize,
    ) -> Result<Self, Refusal> {
        let (kernel, count, has_sums) = (scratch.kernel, counters.len(), probing.sum_slots > 0);
        let limit = if kernel.runs_unseen_code() {
            UNALLOCATED_UNIFORM_REGISTERS
        } else {
            kernel.arch().uniform_registers
        };
        let unnamed = Vec::from_iter((0..limit).filter(|&u| !scratch.used.contains(Register::Uniform(u))));
        let mut free = Free(unnamed.clone());
        let own = (|| Some((free.pair()?, free.single()?, free.single()?)))();
        let (base, amount, one) = own.ok_or(Refusal::NoUniformRegisters)?;
        let mut storage = Self { base, amount, one, needs_base: has_sums, ..Self::default() };
        if count == 0 {
            scratch.ones = None;
            let spare = unnamed.into_iter().filter(|register| !has_sums || register & !1 != base);
            return Ok(Self { spare: spare.map(Register::Uniform).collect(), ..storage });
        }
        let pairs = std::iter::from_fn(|| free.pair()).take(for_probes.div_ceil(2));
        storage.spare = pairs.flat_map(|pair| Register::Uniform(pair).halves(true)).collect();

        let repeats = |counter: usize| kernel.graph.repeats[counters[counter].block];
        let is_once = |counter: usize| repeats(counter) == Repeats::Never;
        let ranked = match weights {
            Some(weights) => by_profile(weights, &is_once, sites),
            None => by_structure(&repeats, sites, free.0.len()),
        };
        let is_cheap = |&c: &usize| is_once(c) && sites[c].as_ref().is_ok_and(|site| site.cost == 0);
        let is_small = weights.is_none() && ranked.len() <= FEW && ranked.iter().all(is_cheap);
        // An exit has one epilogue, so it cannot both flush counters and end a warp.
        let may_flush = scratch.strategy == Strategy::Fastest && !is_small && probing.warp_end.is_none();
        let exits = may_flush.then(|| scratch.exit_groups()).flatten();

        let (mut in_bytes, mut in_pairs) = (Vec::new(), Vec::new());
        for counter in ranked.into_iter().filter(|_| exits.is_some()) {
            if is_once(counter) {
                if in_bytes.len() == storage.bytes.len() * BYTES_PER_REGISTER {
                    storage.bytes.extend(free.single());
                }
                in_bytes
                    .extend((in_bytes.len() < storage.bytes.len() * BYTES_PER_REGISTER).then_some(counter));
            } else if let Some(pair) = free.pair() {
                storage.pairs.push(pair);
                in_pairs.push(counter);
            }
        }

        let (mut placed, byte_slots) = (vec![None; count], storage.bytes.len() * BYTES_PER_REGISTER);
        for (n, &counter) in in_bytes.iter().enumerate() {
            let (register, byte) = (storage.bytes[n / BYTES_PER_REGISTER], (n % BYTES_PER_REGISTER) as u8);
            placed[counter] = Some((Location::Register { register, byte: Some(byte) }, n as u32));
        }
        let mut slots = byte_slots as u32..;
        for ((&counter, &register), slot) in in_pairs.iter().zip(&storage.pairs).zip(&mut slots) {
            placed[counter] = Some((Location::Register { register, byte: None }, slot));
        }
        let mut in_memory = || slots.next().map(|slot| (Location::Memory { slot }, slot));
        (storage.locations, storage.slots) =
            placed.into_iter().flat_map(|it| it.or_else(&mut in_memory)).unzip();
        storage.slot_count = slots.start;

        let in_registers = in_bytes.len() + in_pairs.len();
        scratch.ones.take_if(|_| in_registers == count);
        (storage.ones, storage.needs_base) = (scratch.ones, has_sums || in_registers < count);
        storage.exits = exits.filter(|_| in_registers > 0).unwrap_or_default();
        let at_exits = storage.exits.iter().flat_map(|group| [group.pair + 1, group.singles[1]]);
        scratch.claim(at_exits.chain(storage.ones.map(|pair| pair + 1)).map(Register::General).collect());
        Ok(storage)
    }

    /// The slots of the counters in memory.
    pub fn in_memory(&self) -> Range<usize> {
        self.bytes.len() * BYTES_PER_REGISTER + self.pairs.len()..self.slot_count as usize
    }

    /// The uniform registers that hold counters.
    pub fn registers(&self) -> impl Iterator<Item = u8> {
        self.bytes.iter().copied().chain(self.pairs.iter().flat_map(|&pair| [pair, pair + 1]))
    }
}

/// The counters that should get uniform registers, in order of priority, judged by the code alone.
fn by_structure(
    repeats: &dyn Fn(usize) -> Repeats,
    sites: &[Result<Site, Refusal>],
    free: usize,
) -> Vec<usize> {
    let mut order: Vec<usize> = (0..sites.len()).collect();
    order.sort_by_key(|&c| (repeats(c), Reverse(sites[c].as_ref().map_or(0, |site| site.cost))));
    let (without_site, order): (Vec<usize>, Vec<usize>) = order.into_iter().partition(|&c| sites[c].is_err());
    let once: Vec<usize> = order.iter().copied().filter(|&c| repeats(c) == Repeats::Never).collect();
    // Callees are mostly slow paths, and stay in memory.
    let loops: Vec<usize> = order.into_iter().filter(|&c| repeats(c) < Repeats::Called).collect();
    // Loops come first. But a pair gains less in a loop that runs twice than in eight blocks outside loops, so up to
    // a third of the registers are kept for those.
    let kept = once.len().div_ceil(BYTES_PER_REGISTER).min(free / 3);
    let (inner, outer) = loops.split_at(loops.len().min((free - kept) / 2));
    [&without_site, inner, &once, outer].concat()
}

/// The same, judged by how many warps incremented each counter in earlier launches. Every warp pays to clear and
/// flush a register, so a counter that few warps reach is cheaper in memory.
fn by_profile(
    Weights { each, warps }: &Weights,
    is_once: &dyn Fn(usize) -> bool,
    sites: &[Result<Site, Refusal>],
) -> Vec<usize> {
    let saving = |counter: usize| {
        let cycles = sites[counter].as_ref().map(|site| u128::from(DIRECT_CYCLES + site.cost));
        cycles.map_or(u128::MAX, |cycles| u128::from(each[counter]) * cycles)
    };
    let for_pair =
        |c: usize| saving(c).saturating_mul(if is_once(c) { 2 * BYTES_PER_REGISTER as u128 } else { 1 });
    let warps = u128::from(*warps);
    let mut order =
        Vec::from_iter((0..each.len()).filter(|&counter| for_pair(counter) > warps * PAIR_CYCLES));
    order.sort_by_key(|&counter| Reverse(for_pair(counter)));
    order
}

/// Uniform registers that nothing uses, in rising order.
struct Free(Vec<u8>);

impl Free {
    fn pair(&mut self) -> Option<u8> {
        let at = self.0.windows(2).position(|two| two[0] % 2 == 0 && two[1] == two[0] + 1)?;
        self.0.drain(at..at + 2).next()
    }

    /// Prefers a register whose other half is in use, so that whole pairs stay free.
    fn single(&mut self) -> Option<u8> {
        let at = self.0.iter().position(|register| !self.0.contains(&(register ^ 1))).unwrap_or(0);
        (at < self.0.len()).then(|| self.0.remove(at))
    }
}
