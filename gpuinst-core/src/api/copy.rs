//! The arguments from which `gpuinst::copy` learns one side of a bulk or tensor copy.

use gpuinst_sass::CopySide;

use super::arg::{List, registers};
use crate::Instruction;

// The bits of a form, as in gpuinst_copy.cuh. The list has the registers of each, in this order.
const ADDRESS: u32 = 1;
const UPPER_HALF: u32 = 2;
const BARRIER: u32 = 4;
const SIZE: u32 = 8;
const MULTICAST: u32 = 16;
const MAP: u32 = 32;
const IM2COL: u32 = 64;

/// The two arguments of `gpuinst::copy`, from `gpuinst_copy.cuh`, for the instruction's
/// [access](Instruction::accesses) with this index. `None` unless that is a side of a bulk or tensor copy.
///
/// The call must stand before the instruction and be made only [if its guard holds](crate::Call::if_guard),
/// because the probe follows a pointer to the tensor map.
pub fn copy(instruction: &Instruction, index: usize) -> Option<(List, u32)> {
    let copy = instruction.bulk_copy()?;
    let (address, upper_half, corner) = match copy.sides.get(index)? {
        &CopySide::Shared(address) => (Some(address), None, &[][..]),
        &CopySide::Global(lower) => (Some(lower), Some(lower.next()), &[][..]),
        CopySide::Tensor { corner, .. } => (None, None, &corner[..]),
        _ => return None,
    };
    // The shared side needs the map too, for its size.
    let (map, is_im2col) = match copy.sides.last() {
        Some(&CopySide::Tensor { map, is_im2col, .. }) => (Some(map), is_im2col),
        _ => (None, false),
    };
    let parts = [
        (ADDRESS, address),
        (UPPER_HALF, upper_half),
        (BARRIER, copy.barrier),
        (SIZE, copy.size),
        (MULTICAST, copy.multicast),
        (MAP, map),
        (MAP, map.map(|lower| lower.next())),
    ];
    let parts = parts.into_iter().filter_map(|(bit, register)| Some((bit, register?)));
    let form = parts.clone().fold(if is_im2col { IM2COL } else { 0 }, |form, (bit, _)| form | bit);
    Some((registers(parts.map(|(_, register)| register).chain(corner.iter().copied())), form))
}
