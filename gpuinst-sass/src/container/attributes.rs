//! The records of `.nv.info` sections, which tell the driver about a function.
//!
//! A record is a format byte, an id byte and 16 bits that hold the value or, in format 4, the
//! length of the bytes that follow.

use super::bytes::{cells, from_cells};
use super::elf::{Elf, Section};
use crate::types::{Error, Refusal};

/// The section that holds the records about every function, each led by a symbol index.
pub const MODULE_SECTION: &str = ".nv.info";
/// The start of the name of a section that holds the records of one function.
pub const FUNCTION_SECTION: &str = ".nv.info.";

pub const PARAMETER_BANK: u8 = 0x0a;
pub const EXTERNS: u8 = 0x0f;
pub const FRAME_SIZE: u8 = 0x11;
pub const MIN_STACK_SIZE: u8 = 0x12;
pub const PARAMETER: u8 = 0x17;
pub const PARAMETER_BYTES: u8 = 0x19;
pub const EXIT_OFFSETS: u8 = 0x1c;
pub const MAX_STACK_SIZE: u8 = 0x23;
const COLLECTIVES: u8 = 0x28;
pub const REGISTER_COUNT: u8 = 0x2f;
pub const BRANCH_TARGETS: u8 = 0x34;
pub const LARGE_PARAMETER: u8 = 0x45;
const ANNOTATIONS: u8 = 0x55;

/// The records of the module's section that start with a function's symbol index.
pub const PER_FUNCTION: [u8; 6] = [FRAME_SIZE, MIN_STACK_SIZE, MAX_STACK_SIZE, 0x26, REGISTER_COUNT, 0x3b];

const HALF_WORD: u8 = 3;
const SIZED: u8 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attribute {
    format: u8,
    pub id: u8,
    pub value: Vec<u8>,
}

impl Attribute {
    pub fn half_word(id: u8, value: u16) -> Self {
        Self { format: HALF_WORD, id, value: value.to_le_bytes().into() }
    }

    pub fn sized(id: u8, values: impl IntoIterator<Item = u32>) -> Self {
        Self { format: SIZED, id, value: from_cells(values) }
    }

    pub fn cells(&self) -> Vec<u32> {
        cells(&self.value).collect()
    }

    /// The offset of each indirect branch, with the offsets that it may go to.
    pub fn branch_targets(&self) -> Result<Vec<(u32, Vec<u32>)>, Error> {
        let cells = self.cells();
        let (mut rest, mut branches) = (&cells[..], Vec::new());
        while let [branch, _, count, tail @ ..] = rest {
            let (targets, tail) = tail
                .split_at_checked(*count as usize)
                .ok_or_else(|| Error::cubin("a list of branch targets is cut short"))?;
            branches.push((*branch, targets.to_vec()));
            rest = tail;
        }
        Ok(branches)
    }

    /// Passes each instruction offset in the record through `moved`, and lists the instruction once more where it has
    /// been `copied` to. A record that may hold offsets in a layout that we do not know is refused.
    pub fn move_offsets(
        &mut self,
        moved: impl Fn(u32) -> u32,
        copied: impl Fn(u32) -> Option<u32>,
    ) -> Result<(), Refusal> {
        let (places, entry_cells) = self.offset_cells()?;
        if places.is_empty() {
            return Ok(());
        }
        let mut cells = self.cells();
        for at in places {
            let entry = cells.get(at..at + entry_cells).and_then(|entry| entry.split_first());
            let copy = entry.and_then(|(&offset, rest)| Some([&[copied(offset)?], rest].concat()));
            cells[at] = moved(cells[at]);
            cells.extend(copy.into_iter().flatten());
        }
        self.value = from_cells(cells);
        Ok(())
    }

    /// The indices of the cells that hold the offset of an instruction. Also the cells of an entry that starts
    /// with one, or 0 if no entry can be added.
    fn offset_cells(&self) -> Result<(Vec<usize>, usize), Refusal> {
        let (stride, first) = match self.id {
            _ if self.format != SIZED => return Ok(Default::default()),
            // Block and cluster shapes, parameters, sizes, versions, masks and flags.
            0x05 | PARAMETER_BANK | 0x0d | EXTERNS | 0x10 | PARAMETER | 0x1e | 0x29 | 0x32 | 0x33 | 0x36
            | 0x37 | 0x3c | 0x3d | 0x3f | 0x42 | LARGE_PARAMETER | 0x4e | 0x4f | 0x54 | 0x5e | 0x64
            | 0x66 | 0x6b => return Ok(Default::default()),
            id if PER_FUNCTION.contains(&id) => return Ok(Default::default()),
            // Plain lists: exits, block-id reads, cached loads, system atomics, collectives,
            // emulated atomics, warp-wide operations, system calls and barriers, traps, async stores.
            EXIT_OFFSETS | 0x1d | 0x25 | 0x27 | COLLECTIVES | 0x2d | 0x31 | 0x46 | 0x47 | 0x57 | 0x59
            | 0x65 => (1, 0),
            // An offset with a register, or with the bytes of a load that are not used.
            0x2e | 0x44 => (2, 0),
            // An offset with a kind and a register, as for the arrival of `cp.async` at an mbarrier.
            0x40 => (3, 0),
            // An mbarrier instruction with its kind and address.
            0x39 => (4, 0),
            // A kind of instruction, and then a plain list.
            0x6c => (1, 1),
            ANNOTATIONS => return Ok((self.annotated_cells().ok_or(Refusal::Attribute(ANNOTATIONS))?, 0)),
            // The targets stay: they keep their offsets in the forwarding table.
            BRANCH_TARGETS => {
                let sizes = self.branch_targets()?.into_iter().map(|(_, targets)| 3 + targets.len());
                return Ok((sizes.scan(0, |at, size| Some(std::mem::replace(at, *at + size))).collect(), 0));
            }
            id => return Err(Refusal::Attribute(id)),
        };
        // Another record has the mask of each collective, in the same order.
        let entry_cells = if self.id == COLLECTIVES { 0 } else { stride };
        Ok(((first..self.value.len() / 4).step_by(stride).collect(), entry_cells))
    }

    /// An annotation is a kind and an offset. A remark goes on with the length and the bytes of its text.
    fn annotated_cells(&self) -> Option<Vec<usize>> {
        const SPILL: u32 = 1;
        const REMARK: u32 = 2;
        let (cells, mut at, mut places) = (self.cells(), 0, Vec::new());
        while at < cells.len() {
            places.push(at + 1);
            at += match cells[at..] {
                [SPILL, _, ..] => 2,
                [REMARK, _, length, ..] => 3 + length.div_ceil(4) as usize,
                _ => return None,
            };
        }
        Some(places)
    }
}

pub fn read(section: &Section) -> Result<Vec<Attribute>, Error> {
    let cut_short = || Error::cubin(format!("a record of {} is cut short", section.name));
    let (mut rest, mut attributes) = (&*section.data, Vec::new());
    while !rest.is_empty() {
        let (&[format, id, low, high], tail) = rest.split_first_chunk().ok_or_else(cut_short)?;
        let (value, tail) = match format {
            SIZED => tail.split_at_checked(u16::from_le_bytes([low, high]).into()).ok_or_else(cut_short)?,
            _ => (&rest[2..4], tail),
        };
        attributes.push(Attribute { format, id, value: value.into() });
        rest = tail;
    }
    Ok(attributes)
}

/// The records of the module's section, if it has one.
pub fn of_module(elf: &Elf) -> Result<Vec<Attribute>, Error> {
    elf.find(MODULE_SECTION).map_or(Ok(Vec::new()), |index| read(&elf.sections[index]))
}

/// The records with this `id` of the function in the section `code`.
pub fn of_function(elf: &Elf, code: usize, id: u8) -> Result<Vec<Attribute>, Error> {
    let Some(index) = elf.find_owned(code, FUNCTION_SECTION) else { return Ok(Vec::new()) };
    Ok(read(&elf.sections[index])?.into_iter().filter(|record| record.id == id).collect())
}

pub fn write(section: &mut Section, attributes: &[Attribute]) -> Result<(), Refusal> {
    let mut bytes = Vec::new();
    for Attribute { format, id, value } in attributes {
        bytes.extend([*format, *id]);
        if *format == SIZED {
            let overflow = Refusal::Overflow { field: "an attribute's length", value: value.len() as i64 };
            bytes.extend(u16::try_from(value.len()).or(Err(overflow))?.to_le_bytes());
        }
        bytes.extend(value);
    }
    section.data = bytes.into();
    Ok(())
}

/// Lets `change` edit the records of `section`.
pub fn edit<T>(
    section: &mut Section,
    change: impl FnOnce(&mut Vec<Attribute>) -> Result<T, Refusal>,
) -> Result<T, Refusal> {
    let mut attributes = read(section)?;
    let outcome = change(&mut attributes)?;
    write(section, &attributes)?;
    Ok(outcome)
}
