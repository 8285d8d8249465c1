//! Where the bytes of an access must lie for a shortcut.

use std::ops::Range;

use gpuinst_sass::probing::{AddressBound, AddressLimits};
use gpuinst_sass::{Access, Instruction, Space};

use crate::LaunchValue;
use crate::needs::Needs;

/// Each launch pays for its words, so a kernel that has so many gets no more for limits.
const MOST_WORDS: usize = 160;

/// A condition of [`Plan::shortcut_within`](crate::Plan::shortcut_within), for the threads that take part in an access.
#[derive(Clone, Debug)]
pub struct Within<'a> {
    /// The index of the access among its instruction's.
    pub access: usize,
    /// The bytes that must lie in `region`, counted from the access's address.
    pub bytes: Range<i32>,
    /// The power of two of which the address must be a multiple.
    pub alignment: u32,
    /// Where they must lie.
    pub region: Region<'a>,
}

/// Some memory, for [`Within`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Region<'a> {
    /// From the first address up to the second. It is empty in a launch that sets neither.
    Between(&'a LaunchValue<u64>, &'a LaunchValue<u64>),
    /// From the first shared address on, so many bytes and then the launch's dynamic ones.
    Shared(u32, u32),
}

impl Within<'_> {
    /// `None` if the address has a form that only a probe can test.
    pub(crate) fn lower(&self, at: &Instruction, needs: &mut Needs) -> Option<AddressBound> {
        let (Access { address, only_if, space, .. }, alignment) =
            (*at.accesses().get(self.access)?, self.alignment);
        let mut guards = at.guard().into_iter().chain(only_if);
        let (only_if, mut address) = (guards.next(), address?);
        address.offset = address.offset.checked_add(self.bytes.start)?;
        let is_aligned =
            |bytes: i32| alignment.is_power_of_two() && bytes.unsigned_abs().is_multiple_of(alignment);
        let is_plain = guards.next().is_none() && only_if.is_none_or(|it| !it.predicate.is_uniform());
        (is_plain
            && (address.scale == 1 || space == Space::Shared)
            && is_aligned(address.offset)
            && is_aligned(self.bytes.start))
        .then_some(())?;
        let span = i32::try_from(self.bytes.len()).ok()?;
        let limits = match self.region {
            Region::Between(start, end) => {
                (address.base?.is_pair
                    && address.scale == 1
                    && address.uniform.is_none()
                    && needs.word_count() < MOST_WORDS)
                    .then_some(())?;
                let first = i64::from(address.offset);
                let last = first + i64::from(span);
                AddressLimits::Launch([needs.value_plus(start.key, -first), needs.value_plus(end.key, -last)])
            }
            Region::Shared(start, bytes) => {
                (space == Space::Shared && !address.is_wide && is_aligned(start as i32)).then_some(())?;
                AddressLimits::Shared { start, more: i32::try_from(bytes).ok()? - span }
            }
        };
        Some(AddressBound { address, alignment, only_if, limits })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::needs::Choices;

    fn lower(text: &str, bytes: Range<i32>, region: Region, needs: &mut Needs) -> Option<AddressLimits> {
        let within = Within { access: 0, bytes, alignment: 4, region };
        within.lower(&Instruction::parse(text, 0), needs).map(|it| it.limits)
    }

    #[test]
    fn the_limits_on_a_register_leave_room_for_the_offset_and_the_bytes() {
        let (start, end, mut needs, mut choices) =
            (LaunchValue::default(), LaunchValue::default(), Needs::default(), Choices::default());
        let limits =
            lower("LDG.E R0, desc[UR4][R2.64+0x20]", -8..12, Region::Between(&start, &end), &mut needs);
        choices.set(start.key, 1000);
        choices.set(end.key, 2000);
        assert_eq!(limits, Some(AddressLimits::Launch([0, 1])));
        assert_eq!(needs.words(&choices, 0), [1000 - 32 + 8, 2000 - 32 - 12]);
    }

    #[test]
    fn a_shared_access_must_end_within_the_block_and_an_odd_offset_is_left_to_a_probe() {
        let shared = |text| lower(text, 0..8, Region::Shared(1024, 100), &mut Needs::default());
        assert_eq!(shared("LDS R0, [R2+0x4]"), Some(AddressLimits::Shared { start: 1024, more: 92 }));
        assert_eq!(shared("LDS R0, [R2+0x2]"), None);
    }
}
