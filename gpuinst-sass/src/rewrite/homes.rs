//! Decides where each counter lives while a warp runs.

use super::Strategy;
use super::counters::Counter;
use super::scratch::{ExitGroup, Room, Site};
use crate::code::graph::Repeats;
use crate::sm90::resources::{UNALLOCATED_UNIFORM_REGISTERS, UNIFORM_REGISTERS};
use crate::{Kernel, Outside, Refusal, Register};

pub const BYTES_PER_REGISTER: usize = 4;
/// A kernel with no loop and no more counters than this is faster without code at its exits.
const FEW: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// A byte of a uniform register. Each thread comes at most once, so it stays within 32.
    Byte { register: u8, byte: u8 },
    /// A pair of uniform registers.
    Pair { register: u8 },
    /// Its slot in memory.
    Memory { slot: u32 },
}

/// The slots of a set are in this order: bytes, pairs, the rest.
#[derive(Debug, Default)]
pub struct Homes {
    pub of_counter: Vec<Home>,
    pub slots: Vec<u32>,
    pub slot_count: u32,
    /// The uniform registers that hold four counters each.
    pub bytes: Vec<u8>,
    /// The uniform pairs that hold one counter each.
    pub pairs: Vec<u8>,
    /// The uniform pair with the address of the warp's set.
    pub base: u8,
    /// A uniform register for amounts that are computed.
    pub amount: u8,
    /// A uniform register that holds 1, except while the address is computed.
    pub one: u8,
    /// Whether some counter lives in memory, so that the address is needed from the start.
    pub has_direct: bool,
    /// A general pair that holds 1.
    pub ones: Option<u8>,
    pub exits: Vec<ExitGroup>,
}

impl Homes {
    pub fn assign(
        kernel: &Kernel,
        counters: &[Counter],
        sites: &[Result<Site, Refusal>],
        room: &mut Room,
        strategy: Strategy,
    ) -> Result<Self, Refusal> {
        let limit = if kernel.outside() <= Outside::Assert {
            UNIFORM_REGISTERS
        } else {
            UNALLOCATED_UNIFORM_REGISTERS
        };
        let mut free = Free((0..limit).filter(|&u| !room.used.contains(Register::Uniform(u))).collect());
        let own = (|| Some((free.pair()?, free.single()?, free.single()?)))();
        let (base, amount, one) = own.ok_or(Refusal::NoUniformRegisters)?;
        let mut homes = Self { base, amount, one, ..Self::default() };

        let repeats = |counter: usize| kernel.graph.repeats[counters[counter].block];
        let is_small = counters.len() <= FEW
            && (0..counters.len())
                .all(|c| repeats(c) == Repeats::Never && sites[c].as_ref().is_ok_and(|s| s.cost == 0));
        let exits = (strategy == Strategy::Fastest && !is_small).then(|| room.exit_groups()).flatten();
        let (in_bytes, in_pairs) = match exits {
            Some(_) => homes.share_out(free, counters.len(), &repeats, sites),
            None => Default::default(),
        };

        let mut placed = vec![None; counters.len()];
        for (n, &counter) in in_bytes.iter().enumerate() {
            let (register, byte) = (homes.bytes[n / BYTES_PER_REGISTER], (n % BYTES_PER_REGISTER) as u8);
            placed[counter] = Some((Home::Byte { register, byte }, n as u32));
        }
        homes.slot_count = (homes.bytes.len() * BYTES_PER_REGISTER) as u32;
        let mut next_slot = || {
            homes.slot_count += 1;
            homes.slot_count - 1
        };
        for (&counter, &register) in in_pairs.iter().zip(&homes.pairs) {
            placed[counter] = Some((Home::Pair { register }, next_slot()));
        }
        let in_memory = |slot| (Home::Memory { slot }, slot);
        (homes.of_counter, homes.slots) =
            placed.into_iter().map(|placed| placed.unwrap_or_else(|| in_memory(next_slot()))).unzip();

        homes.has_direct = in_bytes.len() + in_pairs.len() < counters.len();
        homes.ones = room.ones.filter(|_| homes.has_direct);
        homes.exits = exits.filter(|_| !(in_bytes.is_empty() && in_pairs.is_empty())).unwrap_or_default();
        let at_exits = homes.exits.iter().flat_map(|group| [group.pair + 1, group.singles[1]]);
        at_exits.chain(homes.ones.map(|pair| pair + 1)).for_each(|register| room.claim(register));
        Ok(homes)
    }

    /// Gives the `free` uniform registers to the counters that gain most from them, and returns
    /// those that got a byte and those that got a pair.
    fn share_out(
        &mut self,
        mut free: Free,
        count: usize,
        repeats: &dyn Fn(usize) -> Repeats,
        sites: &[Result<Site, Refusal>],
    ) -> (Vec<usize>, Vec<usize>) {
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by_key(|&c| {
            let cost = sites[c].as_ref().map(|site| site.cost);
            (cost.is_ok(), repeats(c), std::cmp::Reverse(cost.unwrap_or(0)))
        });
        let once = order.iter().filter(|&&c| repeats(c) == Repeats::Never).count();
        // Loops come first, but a loop that runs twice gains less from two registers than eight
        // other blocks do: a part is kept for those.
        let kept = once.div_ceil(BYTES_PER_REGISTER).min(free.0.len() / 3);

        let (mut in_bytes, mut in_pairs, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for counter in order {
            if repeats(counter) == Repeats::Never {
                if in_bytes.len() == self.bytes.len() * BYTES_PER_REGISTER {
                    self.bytes.extend(free.single());
                }
                if in_bytes.len() < self.bytes.len() * BYTES_PER_REGISTER {
                    in_bytes.push(counter);
                }
            } else if sites[counter].is_err()
                || repeats(counter) < Repeats::Called && free.0.len() >= kept + 2
            {
                in_pairs.extend(free.pair().map(|pair| (counter, pair)));
            } else if repeats(counter) < Repeats::Called {
                waiting.push(counter);
            }
        }
        in_pairs.extend(waiting.into_iter().map_while(|counter| Some((counter, free.pair()?))));
        let in_pairs = in_pairs.into_iter().map(|(counter, pair)| {
            self.pairs.push(pair);
            counter
        });
        (in_bytes, in_pairs.collect())
    }

    /// The uniform registers that must be zero when a warp starts.
    pub fn held_registers(&self) -> impl Iterator<Item = u8> {
        self.bytes.iter().copied().chain(self.pairs.iter().flat_map(|&pair| [pair, pair + 1]))
    }
}

/// Uniform registers that nothing uses, in rising order.
struct Free(Vec<u8>);

impl Free {
    fn pair(&mut self) -> Option<u8> {
        let at = self.0.windows(2).position(|two| two[0] % 2 == 0 && two[1] == two[0] + 1)?;
        self.0.drain(at..at + 2).next()
    }

    /// Takes one whose partner is in use before it breaks up a pair.
    fn single(&mut self) -> Option<u8> {
        let at = self.0.iter().position(|register| !self.0.contains(&(register ^ 1))).unwrap_or(0);
        (at < self.0.len()).then(|| self.0.remove(at))
    }
}
