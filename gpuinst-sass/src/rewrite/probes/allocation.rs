//! Chooses the program's registers in which a probe runs at one place.

use super::body::{Body, Group};
use crate::analysis::InFlight;
use crate::arch::{FIRST_ARGUMENT, STACK_POINTER};
use crate::rewrite::probing::{Argument, Call};
use crate::types::{Register, RegisterSet};

/// Roughly what each costs, in instructions.
const SAVE_COST: usize = 4;
const WAIT_COST: usize = 40;

/// The state of the program at one place.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// The id of the instruction that runs next.
    pub id: usize,
    pub in_flight: &'a InFlight,
    /// What may be overwritten once the scoreboards are released, if it is saved first.
    pub usable: RegisterSet,
    /// What must be saved, if it is overwritten. All that the call reads or assigns is among it.
    pub live: RegisterSet,
    /// The live uniform registers and predicates that other threads of the warp would overwrite, if they ran now.
    pub exposed: RegisterSet,
    /// Whether all the program's instructions of fixed latency have finished.
    pub is_settled: bool,
}

impl Place<'_> {
    /// The first of the cheapest `count` consecutive registers among `free`, in the file of `like`.
    pub fn cheapest(&self, free: RegisterSet, like: Register, count: u8) -> Option<Register> {
        // A wait for a load costs more than saving a register does.
        let (live, busy) = (self.live, self.in_flight.tracked());
        [live | busy, busy, live, RegisterSet::EMPTY]
            .iter()
            .find_map(|&it| (free - it).first_run(like, count))
    }
}

/// The probe's registers with which a call is made.
pub struct Convention {
    /// For each argument, the first of its registers, unless the probe ignores it.
    pub arguments: Vec<Option<u8>>,
    /// A general register that holds neither an argument nor the result.
    pub scratch: u8,
    /// Everything that needs a register of the program.
    pub groups: Vec<Group>,
}

impl Convention {
    pub fn new(body: &Body, call: &Call, stack_pointer: Register) -> Self {
        // The 64-bit arguments come first, so that none leaves a gap.
        let width = |argument: &Argument| 1 + u8::from(argument.is_wide());
        let wide = call.arguments.iter().filter(|argument| argument.is_wide()).count() as u8;
        let mut next = [FIRST_ARGUMENT + 2 * wide, FIRST_ARGUMENT];
        let mut take = |argument: &Argument| {
            let next = &mut next[usize::from(argument.is_wide())];
            let first = std::mem::replace(next, *next + width(argument));
            let mut registers = Register::General(first).halves(argument.is_wide());
            registers.any(|it| !body.ignored.contains(it)).then_some(first)
        };
        let arguments: Vec<Option<u8>> = call.arguments.iter().map(&mut take).collect();
        let result = call.result.map(|result| (FIRST_ARGUMENT, 1 + u8::from(result.is_pair)));
        let passed =
            arguments.iter().zip(&call.arguments).filter_map(|(&first, it)| Some((first?, width(it))));
        let taken = passed.chain(result);
        let mut groups: Vec<Group> =
            taken.map(|(first, count)| Group::around(Register::General(first), count)).collect();

        let is_spare = |register: &Register| {
            matches!(register, Register::General(_)) && groups.iter().all(|group| !group.contains(*register))
        };
        let mut named = body.groups.iter().flat_map(|group| group.members());
        let scratch = named.find(is_spare).unwrap_or(Register::General(0));
        groups.push(Group::around(scratch, 1));
        groups.extend(&body.groups);
        groups.extend(body.needs_copy_of(stack_pointer).then(|| Group::around(STACK_POINTER, 1)));
        Group::merge(&mut groups);
        Self { arguments, scratch: scratch.number(), groups }
    }
}

/// For each of a probe's groups, where it is in the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    groups: Vec<(Group, Group)>,
    pub borrowed: RegisterSet,
}

impl Allocation {
    /// The cheapest registers for `groups`, or `None` if there are too few. `avoided` are never taken.
    pub fn choose(
        groups: &[Group],
        pinned: RegisterSet,
        place: &Place,
        avoided: RegisterSet,
    ) -> Option<Self> {
        let mut chosen = Self { groups: Vec::new(), borrowed: RegisterSet::EMPTY };
        for &group in groups {
            let free = place.usable - avoided - chosen.borrowed;
            let first = match pinned.contains(group.first) {
                true => free.contains(group.first).then_some(group.first),
                false => place.cheapest(free - pinned, group.first, group.count),
            };
            let taken = Group { first: first?, ..group };
            chosen.borrowed |= taken.members().collect();
            chosen.groups.push((group, taken));
        }
        Some(chosen)
    }

    /// Whether it can be used for `groups` at another place too.
    pub fn suits(&self, groups: &[Group], place: &Place, avoided: RegisterSet) -> bool {
        (self.borrowed - (place.usable - avoided)).is_empty()
            && self.groups.iter().map(|pair| &pair.0).eq(groups)
    }

    pub fn cost(&self, place: &Place) -> usize {
        let waits = place.in_flight.waits_for(RegisterSet::EMPTY, self.borrowed) != 0;
        (self.borrowed & place.live).count() * SAVE_COST + usize::from(waits) * WAIT_COST
    }

    /// The number in the program of the probe's `register`.
    pub fn number(&self, register: Register) -> u8 {
        match self.groups.iter().find(|(own, _)| own.contains(register)) {
            Some((own, taken)) => taken.first.number() + (register.number() - own.first.number()),
            None => STACK_POINTER.number(),
        }
    }
}
