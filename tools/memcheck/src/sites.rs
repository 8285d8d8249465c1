//! The accesses that are checked, and which of them share a check.
//!
//! Unrolled code makes many accesses at fixed distances from one pointer. One check before the first covers
//! all the bytes from the lowest to the highest.

use gpuinst_checks::code;
use gpuinst_core::{
    Access, AccessKind, Address, Block, Function, Instruction, Register, RegisterSet, Result, SourceLine,
    Space,
};

pub const STACK_POINTER: Register = Register::General(1);

/// The bits in which a probe gets a group's extent, counted in access widths.
fn extent_bits(space: Space) -> u32 {
    if space == Space::Generic { 7 } else { 16 }
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub instruction: &'a Instruction,
    pub kind: AccessKind,
    /// From the address of the group's first member.
    pub distance: i32,
}

pub struct Group<'a> {
    /// In the order of the code.
    pub members: Vec<Member<'a>>,
    /// The first member's access, and its index among its instruction's.
    pub access: Access,
    pub index: usize,
    /// The bytes of each access, and what its address is a multiple of.
    pub width: u32,
    /// How many lanes give an address.
    lanes: u32,
    fills_zeros: bool,
    source: Option<&'a SourceLine>,
}

impl<'a> Group<'a> {
    fn new(instruction: &'a Instruction, index: usize, access: Access) -> Option<Self> {
        // The compiler's own places on the stack are right.
        let is_fixed = |it: Address| it.registers().iter().all(|register| register == STACK_POINTER);
        let is_checked = matches!(access.space, Space::Global | Space::Shared | Space::Generic)
            || access.space == Space::Local && !access.address.is_some_and(is_fixed);
        let opcode = instruction.opcode();
        let (width, lanes) = match instruction.bulk_copy() {
            _ if !is_checked || access.kind == AccessKind::Cache => return None,
            Some(_) => (16, 32),
            None => code::width_and_lanes(instruction, &access)?,
        };
        let fills_zeros = access.space == Space::Global && opcode.has_modifier("ZFILL");
        let members = vec![Member { instruction, kind: access.kind, distance: 0 }];
        Some(Self { members, access, index, width, lanes, fills_zeros, source: None })
    }

    pub fn leader(&self) -> &'a Instruction {
        self.members[0].instruction
    }

    /// The number by which a fault names it.
    pub fn site(&self) -> u32 {
        2 * self.leader().id() as u32 + self.index as u32
    }

    /// `Form` of memcheck.cu.
    pub fn form(&self, shared_start: u32) -> u32 {
        let is_shared = self.access.space == Space::Shared;
        let is_python = self.source.is_some_and(|it| it.file.ends_with(".py"));
        let flags = [self.fills_zeros, is_shared, shared_start > 0, self.source.is_some(), is_python];
        self.site() << 10 | code::flags(&flags) << 5 | code::packed((self.width, self.lanes))
    }

    /// Its extent in widths, as the checks of memcheck.cu take it.
    pub fn packed_extent(&self) -> u32 {
        self.extent_in(extent_bits(self.access.space))
    }

    /// The same as in global memory, whatever its space is.
    pub fn wide_extent(&self) -> u32 {
        self.extent_in(extent_bits(Space::Global))
    }

    fn extent_in(&self, bits: u32) -> u32 {
        let (from, span) = self.extent();
        (from.unsigned_abs() / self.width) << bits | (span / self.width)
    }

    /// The distance of its lowest byte, and the bytes from there to its end.
    pub fn extent(&self) -> (i32, u32) {
        let distances = || self.members.iter().map(|member| member.distance);
        let (lowest, highest) = (distances().min().unwrap_or(0), distances().max().unwrap_or(0));
        (lowest, highest.abs_diff(lowest) + self.width)
    }

    /// The registers that must stay unchanged for a later access to join the group.
    fn inputs(&self) -> RegisterSet {
        let guards = self.leader().guard().into_iter().chain(self.access.only_if);
        let guards: RegisterSet = guards.map(|guard| guard.predicate).collect();
        self.access.address.iter().fold(guards, |all, address| all | address.registers())
    }

    /// How far from its address `other` is, if the same threads make both and one check can cover them.
    fn distance_of(&self, other: &Self) -> Option<i32> {
        let (ours, theirs) = (self.access.address?, other.access.address?);
        let pointer = |it: Address| (it.base, it.scale, it.uniform, it.is_wide);
        let way = |it: &Self| (it.access.space, it.width, it.lanes, it.leader().guard(), it.access.only_if);
        let is_alike = pointer(ours) == pointer(theirs) && way(self) == way(other);
        let (distance, (lowest, span)) = (theirs.offset.checked_sub(ours.offset)?, self.extent());
        let end = (i64::from(lowest) + i64::from(span)).max(i64::from(distance) + i64::from(self.width));
        let fits =
            end - i64::from(lowest.min(distance)) < i64::from(self.width) << extent_bits(self.access.space);
        let is_whole = !self.fills_zeros && !other.fills_zeros && distance % self.width as i32 == 0;
        (is_alike && fits && is_whole).then_some(distance)
    }
}

/// The groups of `block` in the order of their first members. Those of a group have one source line.
pub fn groups<'a>(function: &Function<'a>, block: Block<'a>) -> Result<Vec<Group<'a>>> {
    let mut groups: Vec<Group> = Vec::new();
    let mut open: Vec<(usize, RegisterSet, _)> = Vec::new();
    for instruction in block.instructions() {
        let accesses = instruction.accesses().into_iter().enumerate();
        for new in accesses.filter_map(|(index, access)| Group::new(instruction, index, access)) {
            let source = function.own_source(instruction)?;
            let mut alike = open.iter().filter(|open| open.2 == source);
            match alike.find_map(|open| Some((open.0, groups[open.0].distance_of(&new)?))) {
                Some((index, distance)) => groups[index].members.push(Member { distance, ..new.members[0] }),
                None => {
                    open.push((groups.len(), new.inputs(), source));
                    groups.push(Group { source, ..new });
                }
            }
        }
        if !open.is_empty() {
            let written = instruction.writes();
            open.retain(|open| (open.1 & written).is_empty());
        }
    }
    Ok(groups)
}
