//! The parameter through which a rewritten kernel learns where its counts go.

use crate::analysis::Kernel;
use crate::container::Elf;
use crate::container::attributes::{self, PARAMETER_BYTES};
use crate::container::attributes::{Attribute, FUNCTION_SECTION, LARGE_PARAMETER, PARAMETER, PARAMETER_BANK};
use crate::container::elf::{Section, Symbol, USER_BANK_SECTION};
use crate::container::variables::USER_BANK;
use crate::types::{Error, Refusal};

/// Parameters beyond this size need the second kind of record.
const SMALL_PARAMETER_LIMIT: u32 = 4096;
pub(crate) const MAX_PARAMETER_BYTES: u32 = 32_764;
const BANK_BYTES: u64 = 1 << 16;

/// The `__constant__` variable that stands for the added parameter in a kernel which has no room for that.
pub const MAILBOX: &str = "gpuinst_mailbox";

/// The start of the added parameter: zeroed sets of 64-bit slots, of which each warp adds to one.
/// The launch's words for probes follow it. All the addresses in the sets have the same upper half.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Destination {
    /// The device address of the first set.
    pub address: u64,
    /// How many sets there are: a power of two.
    pub sets: u32,
    /// The bytes from one set to the next.
    pub stride: u32,
}

impl Destination {
    /// The size of the parameter.
    pub const SIZE: usize = 16;

    /// The parameter as the kernel reads it.
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        (u128::from(self.address) | u128::from(self.sets - 1) << 64 | u128::from(self.stride) << 96)
            .to_le_bytes()
    }
}

/// The position of the added parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its index, which is the number of the original's parameters.
    pub ordinal: usize,
    /// Its offset in a packed buffer of parameters.
    pub offset: usize,
    /// The size of the original's parameters.
    pub original_bytes: usize,
}

/// Where code reads the added parameter, or a part of it.
#[derive(Clone, Copy)]
pub(crate) struct InBank {
    pub bank: u8,
    pub offset: u16,
}

impl InBank {
    /// The word with this index after the destination.
    pub fn word(self, index: usize) -> Self {
        Self { offset: (usize::from(self.offset) + Destination::SIZE + 8 * index) as u16, ..self }
    }
}

/// Adds the parameter or else the mailbox, with room for `words` more 64-bit words.
pub(crate) fn append(
    elf: &mut Elf,
    kernel: &Kernel,
    words: usize,
    needs_mailbox: bool,
) -> Result<(Option<Parameter>, InBank), Refusal> {
    let code = kernel.sections[0].index;
    let missing = || Error::cubin("a kernel has no attributes or no parameter bank");
    let info = elf.find_owned(code, FUNCTION_SECTION).ok_or_else(missing)?;
    let bank = elf.find_owned(code, ".nv.constant0.").ok_or_else(missing)?;
    let mut records = attributes::read(&elf.sections[info])?;

    let (symbol, start, size) =
        match records.iter().find(|r| r.id == PARAMETER_BANK).map(Attribute::cells).as_deref() {
            Some(&[symbol, extent]) => (symbol, extent & 0xffff, extent >> 16),
            Some(_) => return Err(Refusal::Attribute(PARAMETER_BANK)),
            None => (section_symbol(elf, bank), kernel.arch().parameters_at, 0),
        };
    let (offset, length) = (size.next_multiple_of(8), (Destination::SIZE + 8 * words) as u32);
    let total = offset + length;
    if needs_mailbox || total > MAX_PARAMETER_BYTES {
        return Ok((None, add_mailbox(elf, length.into())?));
    }
    let at = InBank { bank: 0, offset: fit("the parameter space", (start + offset).into(), length.into())? };

    let is_parameter = |record: &Attribute| matches!(record.id, PARAMETER | LARGE_PARAMETER);
    let ordinal = records.iter().filter(|record| is_parameter(record)).count();
    let first = records.iter().position(is_parameter).unwrap_or(records.len());
    let place = ordinal as u32 | offset << 16;
    let large = total > SMALL_PARAMETER_LIMIT || records.iter().any(|record| record.id == LARGE_PARAMETER);
    records.insert(first, Attribute::sized(PARAMETER, [0, place, length << 18 | 0x1f << 12]));
    for record in records.iter_mut().filter(|record| large && record.id == PARAMETER) {
        let &[index, place, details] = &record.cells()[..] else { return Err(Refusal::Attribute(PARAMETER)) };
        *record = Attribute::sized(LARGE_PARAMETER, [index, place, details >> 18]);
    }
    for new in [
        Attribute::half_word(PARAMETER_BYTES, total as u16),
        Attribute::sized(PARAMETER_BANK, [symbol, start | total << 16]),
    ] {
        match records.iter_mut().find(|record| record.id == new.id) {
            Some(old) => *old = new,
            None => records.push(new),
        }
    }
    attributes::write(&mut elf.sections[info], &records)?;

    // What follows the parameters in the bank would be overwritten.
    let bank = &mut elf.sections[bank].data;
    if bank.iter().skip((start + offset) as usize).any(|&byte| byte != 0) {
        return Err(Refusal::Attribute(PARAMETER_BANK));
    }
    bank.to_mut().resize((start + total) as usize, 0);
    Ok((Some(Parameter { ordinal, offset: offset as usize, original_bytes: size as usize }), at))
}

/// Gives `offset` if so many bytes from there on are within a bank.
fn fit(field: &'static str, offset: u64, length: u64) -> Result<u16, Refusal> {
    let end = offset.saturating_add(length);
    (end <= BANK_BYTES).then_some(offset as u16).ok_or(Refusal::Overflow { field, value: end as i64 })
}

/// Puts it after the module's `__constant__` variables.
fn add_mailbox(elf: &mut Elf, size: u64) -> Result<InBank, Refusal> {
    const GLOBAL_OBJECT: u8 = 0x11;
    let section = elf.find(USER_BANK_SECTION).unwrap_or_else(|| {
        // Its type is `PROGBITS`, and it is loaded.
        elf.sections.push(Section {
            name: USER_BANK_SECTION.into(),
            kind: 1,
            flags: 2,
            ..Section::default()
        });
        elf.sections.len() - 1
    });
    let bank = &mut elf.sections[section];
    let value = (bank.data.len() as u64).next_multiple_of(8);
    let offset = fit("the space for parameters and constants", value, size)?;
    bank.data.to_mut().resize((value + size) as usize, 0);
    bank.alignment = bank.alignment.max(8);
    section_symbol(elf, section);
    elf.symbols.push(Symbol {
        name: MAILBOX.into(),
        info: GLOBAL_OBJECT,
        section,
        value,
        size,
        ..Symbol::default()
    });
    Ok(InBank { bank: USER_BANK, offset })
}

fn section_symbol(elf: &mut Elf, section: usize) -> u32 {
    let index = elf.symbols.iter().position(|symbol| symbol.is_section() && symbol.section == section);
    index.unwrap_or_else(|| {
        let name = elf.sections[section].name.clone();
        elf.symbols.push(Symbol { name, info: 3, section, ..Symbol::default() });
        elf.symbols.len() - 1
    }) as u32
}
