//! Where bulk and tensor copies keep their arguments. Most follow the registers that are printed.

use crate::types::Family::{self, *};
use crate::types::{Bracket, Opcode, Operand, Register};

/// The uniform registers that describe a bulk or tensor copy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BulkCopy {
    /// One for each of the instruction's [accesses](crate::Instruction::accesses).
    pub sides: Vec<CopySide>,
    /// Its lower half counts units of 16 bytes. `None` for a tensor copy, whose map gives the size.
    pub size: Option<Register>,
    /// The shared address of the mbarrier that counts the bytes.
    pub barrier: Option<Register>,
    /// Its upper half has a bit for each block of the cluster that gets the bytes.
    pub multicast: Option<Register>,
    /// Its lower half has what an im2col copy adds to each pixel's coordinates, with the same number of bits for each.
    pub offsets: Option<Register>,
}

/// Where a [`BulkCopy`] reads or writes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CopySide {
    /// At the shared address in this register.
    Shared(Register),
    /// At the global address in the pair that starts with this register.
    Global(Register),
    /// In a tensor in global memory.
    #[non_exhaustive]
    Tensor {
        /// It starts the pair that holds the generic address of the tensor map.
        map: Register,
        /// The coordinates of the first element, from the innermost dimension.
        corner: Vec<Register>,
        /// Whether the copy gathers or scatters pixels, and not a tile.
        is_im2col: bool,
    },
}

/// `brackets` has an entry for each operand in brackets.
pub(crate) fn of(opcode: Opcode, brackets: &[Option<Bracket>], operands: &[Operand]) -> Option<BulkCopy> {
    let family = Family::of(opcode);
    let has = |wanted| opcode.has_modifier(wanted);
    // These forms of Blackwell have other coordinates than one for each dimension.
    if ["GATHER4", "SCATTER4", "W", "W128"].into_iter().any(has) {
        return None;
    }
    // The register so many after the one in a bracket.
    let at = |bracket: usize, step: u8| {
        Some(Register::Uniform((*brackets.get(bracket)?)?.uniform?.saturating_add(step)))
    };
    // It holds the size, or the offsets of `IM2COL`, below the mask.
    let third = operands.iter().find_map(|operand| match operand {
        Operand::Register(register) => Some(register.first),
        _ => None,
    });
    let named = |bracket| match opcode.modifiers().nth(bracket)? {
        "S" => at(bracket, 0).map(CopySide::Shared),
        _ => at(bracket, 0).map(CopySide::Global),
    };
    let tensor = |skipped: u8| {
        let rank = opcode.modifiers().find_map(|name| name.strip_suffix('D')?.parse::<u8>().ok())?;
        let corner = (0..rank.min(5)).map(|step| at(0, skipped + step)).collect::<Option<_>>()?;
        Some(CopySide::Tensor { map: at(1, 0)?, corner, is_im2col: has("IM2COL") })
    };
    let (sides, size) = match family {
        UBLKCP | UBLKRED => (vec![named(0)?, named(1)?], Some(third?)),
        UBLKPF => (vec![CopySide::Global(at(0, 0)?)], Some(third?)),
        UTMALDG => (vec![CopySide::Shared(at(0, 0)?), tensor(2)?], None),
        UTMASTG | UTMAREDG => (vec![CopySide::Shared(at(0, 0)?), tensor(1)?], None),
        UTMAPF => (vec![tensor(0)?], None),
        _ => return None,
    };
    let fills_shared =
        matches!(sides[0], CopySide::Shared(_)) && matches!(family, UBLKCP | UBLKRED | UTMALDG);
    let barrier = at(0, 1).filter(|_| fills_shared);
    let [multicast, offsets] = ["MULTICAST", "IM2COL"].map(|modifier| third.filter(|_| has(modifier)));
    Some(BulkCopy { sides, size, barrier, multicast, offsets })
}
