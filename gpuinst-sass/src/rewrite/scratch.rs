//! Finds registers and predicates that added code may use without the program noticing.

use super::counters::Counter;
use super::tracking::{Tracking, scoreboards_by_use};
use crate::analysis::{InFlight, InFlightMap, Kernel, Liveness};
use crate::arch::{ALL_SCOREBOARDS, PREDICATES, RESERVED_REGISTERS, STACK_POINTER, Word};
use crate::types::Register::{self, General};
use crate::types::{Family, Refusal, RegisterSet};

/// The free pairs of uniform registers that must be left for counters and probes.
const PAIRS_LEFT: usize = 3;

/// Which methods the rewriter may use. All give the same counts. It chooses among them by the kernel and its
/// profile, and tests ask for them to reach that code in any kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strategy {
    /// The fastest that is safe.
    #[default]
    Fastest,
    /// As `Fastest`, but tuned from the start, to a profile in which each warp executes every block once.
    Derived,
    /// Every counter is added to in memory, through registers that are dead at that place.
    Direct,
    /// As `Direct`, but registers and predicates are saved and restored as if all were live, and
    /// every load and store gets a scoreboard.
    Spill,
}

/// A general register or pair, and whether it must be spilled to the stack.
#[derive(Clone, Copy, Debug)]
pub struct Borrowed {
    pub register: u8,
    pub spill: bool,
}

/// A place where a counter in memory can be incremented, and what is borrowed for that.
#[derive(Clone, Debug)]
pub struct Site {
    /// The instruction before which the code goes.
    pub id: usize,
    pub predicate: u8,
    /// Where the predicate is saved meanwhile, if it is live.
    pub saved_in: Option<Borrowed>,
    /// The pair for the amount, or `None` if the pair that always holds 1 is used.
    pub pair: Option<Borrowed>,
    /// The scoreboards to wait for first, and the one that the added code uses.
    pub waits: u8,
    pub scoreboard: u8,
    /// Roughly the cycles that it takes beyond the best case.
    pub cost: u32,
}

impl Site {
    pub fn spills(&self) -> bool {
        [self.saved_in, self.pair].iter().flatten().any(|borrowed| borrowed.spill)
    }

    /// The general registers that it borrows.
    pub fn registers(&self) -> RegisterSet {
        let borrowed = [(self.saved_in, false), (self.pair, true)].into_iter();
        borrowed.flat_map(|(it, is_pair)| Some(General(it?.register).halves(is_pair))).flatten().collect()
    }
}

/// Exits of one section that share the code which flushes the counters to memory, and its general registers.
#[derive(Clone, Debug)]
pub struct ExitGroup {
    pub exits: Vec<usize>,
    pub pair: u8,
    pub singles: [u8; 2],
}

/// The registers, predicates and scoreboards that a kernel leaves free.
pub struct Scratch<'a> {
    pub kernel: &'a Kernel,
    liveness: &'a Liveness<'a>,
    in_flight: InFlightMap<'a>,
    pub strategy: Strategy,
    pub tracking: Tracking,
    /// From the least used to the most.
    pub scoreboards: Vec<u8>,
    /// The register below whose address added code keeps its data, and whether it has that address.
    pub stack_pointer: Register,
    pub has_stack_pointer: bool,
    /// Every register and predicate that the kernel or a call names.
    pub used: RegisterSet,
    /// Those that keep a value from a warp's start to its end, and so cannot be borrowed.
    reserved: RegisterSet,
    /// A pair that the kernel never touches, which can hold 1 for all that time.
    pub ones: Option<u8>,
    pub register_count: u32,
    /// Whether the kernel uses `setmaxnreg`, and so relies on the size of its block's pool of registers.
    is_count_fixed: bool,
}

impl<'a> Scratch<'a> {
    pub fn new(
        kernel: &'a Kernel,
        words: &'a [Word],
        liveness: &'a Liveness,
        strategy: Strategy,
        tracking: Tracking,
    ) -> Self {
        let (arch, instructions, register_count) =
            (kernel.arch(), kernel.instructions(), kernel.info().registers);
        let used = liveness.effects.iter().fold(RegisterSet::EMPTY, |all, e| all | e.reads | e.writes);
        let used = liveness.added.values().fold(used, |all, &added| all | added);
        let is_count_fixed = instructions.iter().any(|it| it.family() == Family::USETMAXREG);
        let limit =
            if is_count_fixed { register_count } else { arch.registers_at_same_occupancy(register_count) };
        let least = instructions.iter().filter_map(|it| it.setmaxnreg("DEALLOC")).fold(limit, u32::min);
        let [limit, least] = [limit, least].map(|count| count.saturating_sub(RESERVED_REGISTERS));
        let ones = first_pair(general_below(least) - used);
        Self {
            kernel,
            liveness,
            in_flight: InFlightMap::new(kernel, words, &liveness.effects, limit),
            strategy,
            tracking,
            scoreboards: scoreboards_by_use(words),
            stack_pointer: STACK_POINTER,
            has_stack_pointer: kernel.loads_stack_pointer(),
            used,
            reserved: RegisterSet::EMPTY,
            ones: ones.filter(|_| strategy == Strategy::Fastest && !kernel.runs_unseen_code()),
            register_count,
            is_count_fixed,
        }
    }

    /// A uniform pair that keeps its value from a warp's start to its end, if one can be spared.
    pub fn reserve_uniform_pair(&mut self) -> Option<Register> {
        let pair = self.kernel.arch().uniform_pairs_besides(self.used).nth(PAIRS_LEFT)?;
        (self.used, self.reserved) = (self.used | pair.pair(), self.reserved | pair.pair());
        Some(pair)
    }

    /// Raises the register count so that the general ones among `registers` exist.
    pub fn claim(&mut self, registers: RegisterSet) {
        if let Some(last) = generals(registers).last().filter(|_| !self.is_count_fixed) {
            self.register_count = self.register_count.max(u32::from(last) + 1 + RESERVED_REGISTERS);
        }
    }

    /// What is live and what is in flight before each instruction of the block with this index.
    pub fn states(&self, block: usize) -> impl Iterator<Item = (RegisterSet, InFlight)> {
        self.liveness.within(block).into_iter().zip(self.in_flight.within(block))
    }

    /// The registers to treat as live: `live`, or all of them under [`Strategy::Spill`].
    pub fn as_live(&self, live: RegisterSet) -> RegisterSet {
        if self.strategy == Strategy::Spill && self.has_stack_pointer { RegisterSet::ALL } else { live }
    }

    /// The scoreboards that are not among those `held`, the least used first. If all are, the least used one.
    pub fn idle_scoreboards(&self, held: u8) -> Vec<u8> {
        let is_idle = |&n: &u8| held >> n & 1 == 0 || held == ALL_SCOREBOARDS && n == self.scoreboards[0];
        self.scoreboards.iter().copied().filter(is_idle).collect()
    }

    /// What may be overwritten once every scoreboard is released and every `mma` has finished.
    pub fn usable(&self, in_flight: &InFlight) -> RegisterSet {
        let ones = self.ones.map_or(RegisterSet::EMPTY, |pair| General(pair).pair());
        let existing =
            general_below(in_flight.owned) | (self.kernel.arch().registers() - RegisterSet::GENERAL);
        existing - self.stack_pointer.into() - in_flight.untracked() - self.reserved - ones
    }

    /// The cheapest site for each counter. Those of one block should follow each other.
    pub fn sites(&self, counters: &[Counter]) -> Vec<Result<Site, Refusal>> {
        let mut sites = Vec::new();
        for group in counters.chunk_by(|a, b| a.block == b.block) {
            let ids = self.kernel.blocks()[group[0].block].ids.clone();
            let mut best: Vec<Option<Site>> = vec![None; group.len()];
            let anywhere: Vec<usize> = (0..group.len()).filter(|&n| group[n].before.is_none()).collect();
            let mut fixed =
                Vec::from_iter(group.iter().enumerate().filter_map(|(n, c)| Some((c.before?, n))));
            fixed.sort_unstable();
            let mut fixed = fixed.into_iter().peekable();
            for (id, (live, in_flight)) in ids.zip(self.states(group[0].block)) {
                let due = std::iter::from_fn(|| fixed.next_if(|&(at, _)| at == id).map(|(_, n)| n));
                for n in anywhere.iter().copied().chain(due) {
                    let to_beat = best[n].as_ref().map_or(u32::MAX, |site| site.cost);
                    if to_beat > 0 {
                        let site = self.site(id, live, &in_flight, group[n].adds_one());
                        best[n] = site.filter(|site| site.cost < to_beat).or(best[n].take());
                    }
                }
            }
            let refusal = |it: &Counter| {
                Refusal::NoRegister(self.kernel.instructions()[it.place(self.kernel)].offset())
            };
            sites.extend(best.into_iter().zip(group).map(|(site, it)| site.ok_or_else(|| refusal(it))));
        }
        sites
    }

    fn site(&self, id: usize, live: RegisterSet, in_flight: &InFlight, adds_one: bool) -> Option<Site> {
        let can_spill =
            self.has_stack_pointer && id > 0 && !in_flight.late_writes.contains(self.stack_pointer);
        let (live, busy) = (if can_spill { self.as_live(live) } else { live }, in_flight.tracked());
        let usable = self.usable(in_flight) - in_flight.in_mma;
        // From the cheapest on: dead, dead after a wait, live, live after a wait.
        let choices = [(live | busy, false), (live, false), (busy, true), (RegisterSet::EMPTY, true)];
        let pick = |usable: RegisterSet, find: &dyn Fn(RegisterSet) -> Option<u8>| {
            choices
                .iter()
                .find_map(|&(taken, spill)| Some(Borrowed { register: find(usable - taken)?, spill }))
        };

        let Borrowed { register: predicate, spill: is_live } = pick(usable, &last_predicate)?;
        // Without `ELECT` it takes a register to choose a thread.
        let needs_none = adds_one && self.ones.is_some() && self.kernel.arch().features.elect;
        let pair = if needs_none { None } else { Some(pick(usable, &first_pair)?) };
        let scoreboard = self.idle_scoreboards(in_flight.held)[0];
        let mut site = Site { id, predicate, saved_in: None, pair, waits: 0, scoreboard, cost: 0 };
        if is_live {
            site.saved_in = Some(pick(usable - site.registers(), &|set| generals(set).next())?);
        }
        let mut touched = site.registers() | Register::Predicate(predicate).into();
        if site.spills() {
            can_spill.then(|| touched.insert(self.stack_pointer))?;
        }
        site.waits = in_flight.waits_for(RegisterSet::EMPTY, touched);
        let shares_scoreboard = in_flight.held == ALL_SCOREBOARDS && (pair.is_some() || site.spills());
        let waits = site.waits != 0 || shares_scoreboard;
        site.cost = 40 * u32::from(is_live) + 100 * u32::from(site.spills()) + 150 * u32::from(waits);
        Some(site)
    }

    fn state_before(&self, id: usize) -> (RegisterSet, InFlight) {
        let block = self.kernel.graph.block_of(id);
        self.states(block).nth(id - self.kernel.blocks()[block].ids.start).expect("it is in its block")
    }

    /// The best scoreboard for code before the instruction `id`.
    pub fn idle_scoreboard(&self, id: usize) -> u8 {
        self.idle_scoreboards(self.state_before(id).1.held)[0]
    }

    /// A predicate that is dead before the instruction `id`, and the scoreboards to wait for before it is written.
    pub fn dead_predicate(&self, id: usize) -> Option<(u8, u8)> {
        let (live, in_flight) = self.state_before(id);
        let predicate = last_predicate(self.usable(&in_flight) - in_flight.in_mma - live)?;
        Some((predicate, in_flight.waits_for(RegisterSet::EMPTY, Register::Predicate(predicate).into())))
    }

    /// Registers for the code that runs at each exit, or `None` if some exit cannot have such code.
    pub fn exit_groups(&self) -> Option<Vec<ExitGroup>> {
        let choose = |free: RegisterSet| {
            let pair = first_pair(free)?;
            let mut singles = generals(free - General(pair).pair());
            Some((pair, [singles.next()?, singles.next()?]))
        };
        let mut groups: Vec<(usize, RegisterSet, Vec<usize>)> = Vec::new();
        for exit in self.kernel.plain_exits()? {
            let section = self.kernel.sections.iter().position(|section| section.ids.contains(&exit))?;
            let in_flight = self.in_flight.within(self.kernel.graph.block_of(exit)).last()?;
            let free = self.usable(&in_flight) - in_flight.in_mma;
            match groups.iter_mut().find(|group| group.0 == section && choose(group.1 & free).is_some()) {
                Some((_, shared, exits)) => {
                    *shared = *shared & free;
                    exits.push(exit);
                }
                None => groups.push((section, free, vec![exit])),
            }
        }
        let group = |(_, free, exits)| choose(free).map(|(pair, singles)| ExitGroup { exits, pair, singles });
        groups.into_iter().map(group).collect()
    }
}

fn general_below(limit: u32) -> RegisterSet {
    RegisterSet::general_below(limit.min(255) as u8)
}

fn generals(set: RegisterSet) -> impl Iterator<Item = u8> {
    (set & RegisterSet::GENERAL).iter().map(Register::number)
}

fn last_predicate(set: RegisterSet) -> Option<u8> {
    (0..PREDICATES).rfind(|&p| set.contains(Register::Predicate(p)))
}

fn first_pair(set: RegisterSet) -> Option<u8> {
    set.first_run(General(0), 2).map(Register::number)
}
