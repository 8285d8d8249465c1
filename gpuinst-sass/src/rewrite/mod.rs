//! Makes a kernel count what it executes. `docs/rewriting.md` explains the method.

pub(crate) mod counters;
mod flush;
mod homes;
mod layout;
mod module;
pub(crate) mod parameter;
mod scratch;
mod sequences;

use self::homes::{Home, Homes};
use self::layout::Edits;
use self::parameter::Parameter;
use self::scratch::{Room, Tracking};
use crate::container::variables;
use crate::sm90::word::Word;
use crate::{Counters, Cubin, Kernel, Liveness, Refusal};

/// Which of its methods the rewriter may use. All give the same counts; the slower ones are what it
/// falls back on in crowded kernels, and can be asked for so that tests reach them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// The fastest that is safe.
    #[default]
    Fastest,
    /// Every counter is added to in memory, through registers that are dead at that place.
    Direct,
    /// As `Direct`, but registers and predicates are saved and restored as if all were live, and
    /// every load and store gets a scoreboard.
    Spill,
}

/// How many counters are kept in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// In uniform registers, and added to memory when the warp ends.
    pub held: usize,
    /// Added to memory each time.
    pub direct: usize,
    /// Those of `direct` that save a register on the stack.
    pub spilled: usize,
}

/// A module with one kernel, which takes one more parameter than the original: a
/// [`Destination`](crate::Destination) for its counts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rewritten {
    /// The module, ready to be loaded.
    pub cubin: Vec<u8>,
    /// Where the added parameter stands.
    pub parameter: Parameter,
    /// For each counter, which of the 64-bit slots of a set it adds to.
    pub slots: Vec<u32>,
    /// The slots in a set.
    pub slot_count: u32,
    /// For each original instruction, its new offset in its section.
    pub offsets: Vec<u32>,
    /// How the counters are kept.
    pub tally: Tally,
}

/// Rewrites `kernel`, which was decoded from `cubin`, so that it keeps `counters`.
///
/// `address_of` gives the address of a variable of
/// the original module by its mangled name, so that both kernels use the same one.
pub fn rewrite(
    cubin: &Cubin,
    kernel: &Kernel,
    counters: &Counters,
    strategy: Strategy,
    address_of: &mut dyn FnMut(&str) -> Option<u64>,
) -> Result<Rewritten, Refusal> {
    let mut elf = kernel.module(cubin)?;
    module::check(&elf, kernel)?;
    let (parameter, parameter_at) = parameter::append(&mut elf, kernel.sections[0].index)?;

    let liveness = Liveness::new(kernel);
    let attempt = |tracking| plan(kernel, &liveness, counters, strategy, tracking, parameter_at);
    let Planned { words, edits, homes, tally, registers } = match strategy {
        Strategy::Spill => attempt(Tracking::Everything),
        _ => attempt(Tracking::StackPointer).or_else(|_| attempt(Tracking::Everything)),
    }?;

    let offsets = module::install(&mut elf, kernel, &words, &edits)?;
    let stack = if tally.spilled > 0 { sequences::SPILL_BYTES } else { 0 };
    module::set_resources(&mut elf, kernel, registers, stack)?;
    let cubin = variables::share(elf, address_of)?.write();
    Ok(Rewritten { cubin, parameter, slots: homes.slots, slot_count: homes.slot_count, offsets, tally })
}

/// The code of the rewritten kernel, not yet laid out.
struct Planned {
    words: Vec<Word>,
    edits: Edits,
    homes: Homes,
    tally: Tally,
    registers: u32,
}

fn plan(
    kernel: &Kernel,
    liveness: &Liveness,
    counters: &Counters,
    strategy: Strategy,
    tracking: Tracking,
    parameter_at: u32,
) -> Result<Planned, Refusal> {
    let words = scratch::prepare(kernel, liveness, tracking);
    let mut room = Room::new(kernel, &words, liveness, strategy);
    let sites = room.sites(&counters.counters);
    let homes = Homes::assign(kernel, counters, &sites, &mut room, strategy)?;

    let mut edits = Edits { prologue: sequences::prologue(&homes, parameter_at)?, ..Edits::default() };
    let mut tally = Tally::default();
    for ((counter, site), &home) in counters.counters.iter().zip(&sites).zip(&homes.of_counter) {
        let (id, code) = match home {
            Home::Memory { slot } => {
                let site = site.as_ref().map_err(Refusal::clone)?;
                room.claim(site.highest_register());
                tally.direct += 1;
                tally.spilled += usize::from(site.spills());
                (site.id, sequences::add_to_memory(counter, site, &homes, slot, &words)?)
            }
            Home::Byte { .. } | Home::Pair { .. } => {
                tally.held += 1;
                sequences::add_to_register(kernel, counter, home, &homes, &words)
            }
        };
        edits.before.entry(id).or_default().extend(code);
    }
    for group in &homes.exits {
        edits.epilogues.push((group.exits.clone(), flush::code(&homes, group, parameter_at)?));
    }

    let registers = room.register_count();
    Ok(Planned { words, edits, homes, tally, registers })
}
