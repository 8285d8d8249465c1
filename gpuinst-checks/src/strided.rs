//! Finds loads from shared memory that one call can check.
//!
//! An unrolled loop loads at a fixed stride from one address. Until the thread writes or synchronizes, it makes no
//! difference whether such a load is checked at its own place or at the first of them.

use std::collections::BTreeMap;

use gpuinst_core::{AccessKind, Address, Control, Family, Instruction, RegisterSet, Space};

use crate::code;

/// How many of the next higher addresses are tried for a stride. Tiles interleave a few rows.
const STRIDES_TRIED: usize = 4;

/// Two or more loads of one width, which the same threads make.
pub struct StridedLoads<'a> {
    /// In the order of their addresses.
    pub loads: Vec<&'a Instruction>,
    pub stride: u32,
    leader_index: usize,
}

impl<'a> StridedLoads<'a> {
    fn new(loads: Vec<&'a Instruction>, stride: u32) -> Self {
        let leader_index = (0..loads.len()).min_by_key(|&index| loads[index].offset()).unwrap_or(0);
        Self { loads, stride, leader_index }
    }

    /// The one that runs first.
    pub fn leader(&self) -> &'a Instruction {
        self.loads[self.leader_index]
    }

    /// How far the address of the load with this index is from the leader's.
    pub fn distance(&self, index: usize) -> i32 {
        (index as i32 - self.leader_index as i32) * self.stride as i32
    }
}

/// Loads that differ only in the offset of their address.
struct Alike<'a, Key> {
    key: Key,
    /// The registers that must stay unchanged for a later load to join.
    inputs: RegisterSet,
    by_offset: BTreeMap<i32, &'a Instruction>,
}

fn split<'a>(mut rest: BTreeMap<i32, &'a Instruction>, found: &mut Vec<StridedLoads<'a>>) {
    while let Some((lowest, first)) = rest.pop_first() {
        let later = |stride: i32| (1..).map(move |index| lowest + index * stride);
        let count = |stride| later(stride).take_while(|it| rest.contains_key(it)).count();
        let strides = rest.keys().take(STRIDES_TRIED).map(|offset| offset - lowest);
        if let Some(stride) = strides.max_by_key(|&stride| (count(stride), -stride)) {
            let loads = [first].into_iter().chain(later(stride).map_while(|it| rest.remove(&it))).collect();
            found.push(StridedLoads::new(loads, stride as u32));
        }
    }
}

/// Whether a load after `at` may see other writes than one before it.
fn is_ordering(at: &Instruction) -> bool {
    use Family::*;
    let barriers = [BAR, MEMBAR, NOP, SYNCS, UCGABAR_ARV, UCGABAR_WAIT, WARPGROUP, WARPSYNC];
    barriers.contains(&at.family())
        || matches!(at.family(), ARRIVES | DEPBAR | LDGDEPBAR)
        || at.control() != Control::Next
        || at.accesses().iter().any(|it| matches!(it.space, Space::Shared | Space::Generic))
}

/// `block` is straight-line code. Only loads to which `class` gives the same `Some` go together.
pub fn strided_loads<'a, Class: PartialEq>(
    block: &'a [Instruction],
    class: impl Fn(&Instruction) -> Option<Class>,
) -> Vec<StridedLoads<'a>> {
    let load = |at: &Instruction| {
        let is_load = matches!(at.family(), Family::LDS | Family::LDSM) && !code::is_marker(at);
        let access = is_load.then(|| at.accesses().pop())?.filter(|it| it.kind == AccessKind::Load)?;
        let address @ Address { base, scale, uniform, offset, .. } = access.address?;
        let key = (base, scale, uniform, at.guard(), code::width_and_lanes(at, &access)?, class(at)?);
        Some((key, address.registers() | at.guard().iter().map(|it| it.predicate).collect(), offset))
    };
    let (mut open, mut found) = (Vec::<Alike<_>>::new(), Vec::new());
    for at in block {
        let is_end = match load(at) {
            Some((key, inputs, offset)) => {
                match open.iter_mut().find(|it| it.key == key) {
                    Some(alike) => _ = alike.by_offset.entry(offset).or_insert(at),
                    None => open.push(Alike { key, inputs, by_offset: [(offset, at)].into() }),
                }
                false
            }
            None if open.is_empty() => continue,
            None => is_ordering(at),
        };
        let written = at.writes();
        let ended = open.extract_if(.., |it| is_end || !(it.inputs & written).is_empty());
        ended.for_each(|alike| split(alike.by_offset, &mut found));
    }
    open.into_iter().for_each(|alike| split(alike.by_offset, &mut found));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indices of each one's loads, its stride, and the distance of its lowest address.
    fn found(listing: &[&str]) -> Vec<(Vec<u32>, u32, i32)> {
        let code =
            Vec::from_iter(listing.iter().zip(0..).map(|(text, at)| Instruction::parse(text, 16 * at)));
        let describe = |it: StridedLoads| {
            (it.loads.iter().map(|it| it.offset() / 16).collect(), it.stride, it.distance(0))
        };
        strided_loads(&code, |_| Some(())).into_iter().map(describe).collect()
    }

    #[test]
    fn loads_go_together_by_their_stride_in_any_order() {
        let listing = [
            "LDS R4, [R2+0x80]",
            "LDS R5, [R2+0x4]",
            "LDS.64 R8, [R2+0x180]",
            "LDS R6, [R2]",
            "FADD R4, R4, R5",
            "LDS R7, [R2+0x100]",
            "LDS R10, [R2+0x84]",
            "LDS R11, [R3+0x104]",
        ];
        assert_eq!(found(&listing), [(vec![3, 0, 5], 0x80, -0x80), (vec![1, 6], 0x80, 0)]);
    }

    #[test]
    fn no_check_moves_over_a_write_a_wait_or_a_change_of_its_inputs() {
        let around = |between| found(&["@P0 LDS R4, [R2]", between, "@P0 LDS R5, [R2+0x4]"]).len();
        assert_eq!(around("LDG.E R6, desc[UR4][R8.64]"), 1);
        for between in [
            "STS [R3], R0",
            "ST.E desc[UR4][R8.64], R0",
            "BAR.SYNC 0x0",
            "NOP",
            "DEPBAR.LE SB0, 0x0",
            "IADD3 R2, R2, 0x4, RZ",
            "LDS R2, [R3]",
            "ISETP.NE.AND P0, PT, R0, RZ, PT",
        ] {
            assert_eq!(around(between), 0, "{between}");
        }
        assert_eq!(found(&["@P0 LDS R4, [R2]", "LDS R5, [R2+0x4]"]), []);
    }
}
