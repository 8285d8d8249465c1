//! Finds the accesses of a block that are bound to cost the same as an earlier one, and so need no probe.
//!
//! Moving every thread's address by whole sectors changes no count of sectors or bytes. Moving it by whole words only
//! rotates the banks. An unrolled loop mostly has many accesses that differ in no more than that.

use gpuinst_core::{Access, Address, Family, Guard, Instruction, RegisterSet, Space};

pub const SECTOR_BYTES: u64 = 32;

const BANK_BYTES: u32 = 4;

/// All that the cost of an access depends on, besides the active threads.
#[derive(PartialEq)]
struct Pattern {
    family: Family,
    space: Space,
    bytes: u32,
    conditions: [Option<Guard>; 2],
    /// Without the parts that make no difference.
    address: Address,
}

impl Pattern {
    fn of(at: &Instruction, access: &Access) -> Option<Self> {
        let (space, bytes, mut address) = (access.space, access.bytes?, access.address?);
        match space {
            Space::Global => address.offset = address.offset.rem_euclid(SECTOR_BYTES as i32),
            // Both addresses are aligned, so what all threads add to them differs by whole words.
            Space::Shared if bytes >= BANK_BYTES => (address.offset, address.uniform) = (0, None),
            Space::Shared => address.offset = address.offset.rem_euclid(BANK_BYTES as i32),
            _ => return None,
        }
        Some(Self { family: at.family(), space, bytes, conditions: [at.guard(), access.only_if], address })
    }

    fn registers(&self) -> RegisterSet {
        self.address.registers() | self.conditions.iter().flatten().map(|guard| guard.predicate).collect()
    }
}

/// The accesses of one block so far that have a probe, and whose registers still hold the same.
#[derive(Default)]
pub struct Probed<'a>(Vec<(Pattern, &'a Instruction)>);

impl<'a> Probed<'a> {
    /// The instruction whose probe serves `access` too. If there is none, `at` is taken to get one.
    pub fn same_as(&mut self, at: &'a Instruction, access: &Access) -> Option<&'a Instruction> {
        let pattern = Pattern::of(at, access)?;
        let first = self.0.iter().find(|(known, _)| *known == pattern).map(|&(_, first)| first);
        self.0.extend(first.is_none().then_some((pattern, at)));
        first
    }

    /// Forgets the accesses whose registers `at` may change.
    pub fn step_over(&mut self, at: &Instruction) {
        if !self.0.is_empty() {
            let writes = at.writes();
            self.0.retain(|(pattern, _)| (pattern.registers() & writes).is_empty());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each access of the block, the index of the instruction whose probe serves it.
    fn served(block: &str) -> Vec<u32> {
        let code =
            Vec::from_iter(block.split(';').zip(0..).map(|(text, index)| Instruction::parse(text, index)));
        let (mut probed, mut served) = (Probed::default(), Vec::new());
        for at in &code {
            served
                .extend(at.accesses().iter().map(|access| probed.same_as(at, access).unwrap_or(at).offset()));
            probed.step_over(at);
        }
        served
    }

    #[test]
    fn only_whole_sectors_and_words_make_no_difference() {
        let global =
            "LDG.E R0, [R2.64]; LDG.E R0, [R2.64+0x4]; LDG.E R0, [R2.64+0x40]; LDG.E R0, [R2.64+-0x1c]";
        assert_eq!(served(global), [0, 1, 0, 1]);
        assert_eq!(
            served("LDG.E R0, [R2.U32+UR4]; LDG.E R0, [R2.U32+UR6]; LDG.E.64 R0, [R2.U32+UR4]"),
            [0, 1, 2]
        );
        assert_eq!(served("LDS R0, [R2]; LDS R0, [R2+UR4+0x4]; LDS R0, [R2.X4]; LDS R0, [R3]"), [0, 0, 2, 3]);
        assert_eq!(
            served("LDS.U8 R0, [R2]; LDS.U8 R0, [R2+0x1]; LDS.U8 R0, [R2+0x5]; LDS.U8 R0, [R2+UR4]"),
            [0, 1, 1, 3]
        );
        assert_eq!(
            served("LDS.64 R0, [R2]; STS.64 [R2], R0; LD.E R0, [R2.64]; LD.E R0, [R2.64]"),
            [0, 1, 2, 3]
        );
    }

    #[test]
    fn the_same_threads_must_have_the_same_registers() {
        assert_eq!(served("LDS R2, [R2]; LDS R0, [R2]; LDS R2, [R2]; LDS R0, [R2]"), [0, 1, 1, 3]);
        assert_eq!(served("LDG.E R0, [R2.64]; MOV R3, RZ; LDG.E R0, [R2.64]"), [0, 2]);
        assert_eq!(
            served("@P0 LDS R0, [R2]; @!P0 LDS R0, [R2]; LDS R0, [R2]; @P0 LDS R0, [R2]"),
            [0, 1, 2, 0]
        );
        assert_eq!(served("@P0 LDS R0, [R2]; ISETP.NE.AND P0, PT, R0, RZ, PT; @P0 LDS R0, [R2]"), [0, 2]);
        assert_eq!(served("LDGSTS.E [R0], [R2.64], P0; LDGSTS.E [R0+0x80], [R2.64], P1"), [0, 0, 0, 1]);
    }
}
