//! What each instruction of a kernel means for the order of accesses to shared memory.

use std::collections::BTreeMap;

use gpuinst_checks::{StridedLoads, code, strided_loads};
use gpuinst_core::{
    Access, AccessKind, Control, Error, Family, Function, Instruction, Operand, Result, Space,
};

/// A record of an access has 15 bits for the number of its site.
const MOST_SITES: usize = 1 << 15;
/// A fence belongs to the first write among so many instructions after it, and a load to a compare-and-swap.
const NEAR: usize = 24;

pub const REMOTE: &str = "accesses to the shared memory of another block";

/// As `Kind` of racecheck.cu.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Atomic,
    Flag,
    /// A plain store of a word that the thread has just loaded. It is no write if it changes nothing.
    WriteBack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// With the index of the access.
    Access(usize, Access, Kind),
    BulkCopy(usize),
    /// Barrier 0, for the whole block.
    BlockBarrier,
    NamedBarrier,
    /// The two halves of a barrier among four warps.
    WarpgroupArrival,
    WarpgroupWait,
    MbarrierArrival,
    MbarrierTest,
    ClusterArrival,
    ClusterWait,
    Fence,
    CommitCopies,
    AwaitCopies,
    ArriveAfterCopies,
    /// `__syncwarp` where the compiler knows that the warp is converged.
    Nop,
    Collective,
    /// An exit that follows an access in its block.
    LateExit,
}

#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub function: Function<'a>,
    pub block: usize,
    pub at: &'a Instruction,
    pub role: Role,
    /// Whether it is checked as one of some [`StridedLoads`].
    pub is_strided: bool,
}

#[derive(Default)]
pub struct Sites<'a> {
    /// A site's number is its index plus 1.
    all: Vec<Site<'a>>,
    /// Each with the number of its first load. The others have the next numbers.
    pub strided: Vec<(u32, StridedLoads<'a>)>,
}

fn may_be_shared(access: &Access) -> bool {
    matches!(access.space, Space::Shared | Space::Generic) && access.kind != AccessKind::Cache
}

fn swaps(at: &Instruction) -> bool {
    ["CAS", "EXCH"].iter().any(|it| at.opcode().has_modifier(it)) && at.family() != Family::SYNCS
}

fn is_loaded(access: &Access, before: &[Instruction]) -> bool {
    let near = before.iter().rev().take(2 * NEAR).take_while(|it| it.family() != Family::BAR);
    near.filter(|it| it.family() == Family::LDS).any(|it| it.accesses()[0].address == access.address)
}

/// `before` and `after` are the instructions around it.
fn kind(at: &Instruction, access: &Access, (before, after): (&[Instruction], &[Instruction])) -> Kind {
    let is_strong = at.opcode().has_modifier("STRONG");
    if access.kind == AccessKind::Load {
        let compares = |it: &Instruction| ["CAS", "CAST"].iter().any(|name| it.opcode().has_modifier(name));
        // The compiler may give the two different registers for one address.
        let is_swapped = |it: &Instruction| {
            compares(it)
                && (it.accesses().iter().any(|it| it.address == access.address)
                    || matches!(it.operands()[..], [.., Operand::Register(old), _] if at.writes().contains(old.first)))
        };
        return if is_strong || after.iter().take(NEAR).any(is_swapped) { Kind::Atomic } else { Kind::Plain };
    }
    let writes =
        |it: &Instruction| it.accesses().iter().any(|it| may_be_shared(it) && it.kind != AccessKind::Load);
    let mut since_write =
        before.iter().rev().take(NEAR).take_while(|it| !writes(it) && it.family() != Family::BAR);
    if swaps(at) || at.family() != Family::LDGSTS && since_write.any(|it| it.family() == Family::MEMBAR) {
        Kind::Flag
    } else if is_strong || access.kind == AccessKind::Atomic {
        Kind::Atomic
    } else if at.family() == Family::STS && access.bytes == Some(4) && is_loaded(access, before) {
        Kind::WriteBack
    } else {
        Kind::Plain
    }
}

fn role(code: &[Instruction], index: usize, block_start: usize) -> Option<Role> {
    let (at, has) = (&code[index], |modifier| code[index].opcode().has_modifier(modifier));
    let is_work =
        |it: &Instruction| it.accesses().iter().any(|it| !matches!(it.space, Space::Local | Space::Constant));
    Some(match at.family() {
        Family::BAR if code::words(at).len() == 1 && at.operands()[0] == Operand::Integer(0) => {
            Role::BlockBarrier
        }
        Family::BAR => Role::NamedBarrier,
        Family::WARPGROUP if has("WAIT") => Role::WarpgroupWait,
        // Most of these only come before a `wgmma`.
        Family::WARPGROUP if has("ARRIVE") => {
            let mut later = code[index + 1..].iter().take(NEAR);
            let next = later.find(|it| it.family() == Family::WARPGROUP || it.family().is_wgmma())?;
            next.opcode().has_modifier("WAIT").then_some(Role::WarpgroupArrival)?
        }
        Family::SYNCS if has("ARRIVE") => Role::MbarrierArrival,
        Family::SYNCS if has("PHASECHK") => Role::MbarrierTest,
        Family::SYNCS | Family::STAS | Family::REDAS => return None,
        Family::UCGABAR_ARV => Role::ClusterArrival,
        Family::UCGABAR_WAIT => Role::ClusterWait,
        Family::MEMBAR => Role::Fence,
        Family::LDGDEPBAR => Role::CommitCopies,
        Family::DEPBAR => Role::AwaitCopies,
        Family::ARRIVES => Role::ArriveAfterCopies,
        Family::NOP => Role::Nop,
        Family::WARPSYNC => Role::Collective,
        _ if at.control() == Control::Exit => {
            code[block_start..index].iter().any(is_work).then_some(Role::LateExit)?
        }
        _ if code::is_marker(at) => return None,
        _ => match (0..).zip(at.accesses()).find(|it| may_be_shared(&it.1))? {
            (side, _) if at.bulk_copy().is_some() => Role::BulkCopy(side),
            (number, access) => {
                Role::Access(number, access, kind(at, &access, (&code[..index], &code[index + 1..])))
            }
        },
    })
}

impl<'a> Sites<'a> {
    pub fn of(functions: impl Iterator<Item = Function<'a>>) -> Result<Self> {
        let mut sites = Self::default();
        for function in functions {
            let (code, is_reached) =
                (function.instructions(), code::reachable(&code::successors(&function), 0));
            for block in function.blocks().filter(|it| it.number() == 0 || is_reached[it.number()]) {
                let first = block.first().id() - code[0].id();
                let roles = (first..)
                    .zip(block.instructions())
                    .filter_map(|(index, at)| Some((at, role(code, index, first)?)));
                let site = |(at, role)| Site { function, block: block.number(), at, role, is_strided: false };
                sites.add_block(block.instructions(), roles.map(site).map(|it| (it.at.id(), it)).collect());
            }
        }
        if sites.all.len() >= MOST_SITES {
            return Err(Error::msg(format!(
                "it has over {MOST_SITES} accesses to shared memory and barriers"
            )));
        }
        Ok(sites)
    }

    /// `by_id` has the sites of `block`.
    fn add_block(&mut self, block: &'a [Instruction], mut by_id: BTreeMap<usize, Site<'a>>) {
        let class = |at: &Instruction| {
            let site = by_id.get(&at.id()).filter(|it| matches!(it.role, Role::Access(_, _, Kind::Plain)))?;
            Some(site.function.source(at).ok()?.is_some())
        };
        for loads in strided_loads(block, class) {
            let (number, members) =
                (self.all.len() as u32 + 1, loads.loads.iter().filter_map(|at| by_id.remove(&at.id())));
            self.all.extend(members.map(|site| Site { is_strided: true, ..site }));
            self.strided.push((number, loads));
        }
        self.all.extend(by_id.into_values());
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Site<'a>)> {
        (1..).zip(&self.all)
    }

    pub fn get(&self, number: u32) -> Result<&Site<'a>> {
        let site = (number as usize).checked_sub(1).and_then(|index| self.all.get(index));
        site.ok_or_else(|| Error::msg(format!("a probe has named the site {number}, which its kernel lacks")))
    }

    pub fn any(&self, holds: impl Fn(Role) -> bool) -> bool {
        self.all.iter().any(|site| holds(site.role))
    }

    /// The number of the first block barrier on the same line of C++, or 0 if it has none.
    pub fn line_number(&self, site: &Site) -> Result<u32> {
        let Some(line) = site.function.own_source(site.at)?.filter(|it| !it.file.ends_with(".py")) else {
            return Ok(0);
        };
        let barriers = self.iter().take(4095).filter(|it| it.1.role == Role::BlockBarrier);
        let mut alike =
            barriers.filter(|it| it.1.function.own_source(it.1.at).is_ok_and(|other| other == Some(line)));
        Ok(alike.next().map_or(0, |it| it.0))
    }
}

/// What the kernel does to shared memory that no probe sees.
pub fn unmodelled(kernel: &Function) -> Vec<&'static str> {
    let gap = |at: &Instruction| match at.family() {
        family if family.is_wgmma() => Some("the reads of wgmma"),
        Family::STAS | Family::REDAS => Some(REMOTE),
        Family::UTMASTG | Family::UTMAREDG => Some("writes to a tile while a bulk copy still reads it"),
        Family::UBLKCP | Family::UBLKRED if at.bulk_copy()?.barrier.is_none() => {
            Some("writes to a tile while a bulk copy still reads it")
        }
        _ => at.bulk_copy()?.multicast.map(|_| REMOTE),
    };
    let mut gaps = Vec::from_iter(kernel.kernel_functions().flat_map(|it| it.instructions()).filter_map(gap));
    gaps.sort_unstable();
    gaps.dedup();
    gaps
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Those of the accesses.
    fn kinds(listing: &[&str]) -> Vec<Kind> {
        let code = Vec::from_iter(listing.iter().map(|text| Instruction::parse(text, 0)));
        let kind =
            |index| if let Role::Access(_, _, kind) = role(&code, index, 0)? { Some(kind) } else { None };
        (0..code.len()).filter_map(kind).collect()
    }

    #[test]
    fn the_load_of_a_compare_and_swap_loop_is_atomic() {
        let listing = ["LDS R7, [R4]", "LDS R8, [R3]", "FADD R9, R8, 1", "ATOMS.CAST.SPIN R9, [R3], R8, R9"];
        assert_eq!(kinds(&listing), [Kind::Plain, Kind::Atomic, Kind::Atomic]);
        assert_eq!(kinds(&["LDS R2, [UR4]", "ATOMS.CAST.SPIN R3, [R0], R2, R3"]), [Kind::Atomic; 2]);
    }

    #[test]
    fn a_store_may_write_back_until_the_next_barrier() {
        let listing = [
            "LDS R2, [R5+0x100]",
            "STS [R5+0x100], R2",
            "STS [R5], R2",
            "BAR.SYNC 0x0",
            "STS [R5+0x100], R2",
        ];
        assert_eq!(kinds(&listing), [Kind::Plain, Kind::WriteBack, Kind::Plain, Kind::Plain]);
    }

    #[test]
    fn only_the_first_write_after_a_fence_is_a_flag() {
        let listing = ["STS [R4], R0", "MEMBAR.ALL.CTA", "@!PT LDS RZ, [RZ]", "STS [R5], R0", "STS [R6], R0"];
        assert_eq!(kinds(&listing), [Kind::Plain, Kind::Flag, Kind::Plain]);
        assert_eq!(kinds(&["MEMBAR.ALL.CTA", "BAR.SYNC 0x0", "STS [R5], R0"]), [Kind::Plain]);
    }
}
