//! A cubin's ELF layer as plain data that can be edited and written again.

mod write;

use std::borrow::Cow;

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::bytes::bytes_at;
use crate::types::Error;

pub const MAGIC: &[u8] = b"\x7fELF";
const MACHINE_CUDA: u16 = 190;
const MAX_ALIGNMENT: u64 = 1 << 16;
/// Sections and names may share bytes, and are copied apart. Their total is limited to this many times the size of the file.
const MAX_SHARING: usize = 16;

const SYMTAB: u32 = 2;
pub const STRTAB: u32 = 3;
const RELA: u32 = 4;
const NOTE: u32 = 7;
const NOBITS: u32 = 8;
const REL: u32 = 9;
/// The code and the symbols of Mercury, a second encoding that newer toolchains add.
const MERCURY_CODE: u32 = 0x7000_0016;
const MERCURY_SYMTAB: u32 = 0x7000_0085;
pub const SYMTAB_SHNDX: u32 = 18;
/// `NOBITS`, and the types that unlinked cubins give to global, local, shared and reserved memory.
pub const WITHOUT_BYTES: [u32; 5] = [NOBITS, 0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];

/// The bank of `__constant__` variables.
pub const USER_BANK_SECTION: &str = ".nv.constant3";

const EXECUTE: u64 = 4;

/// Whether `bytes` start like a cubin rather than like a host program.
pub fn is_cubin(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) && bytes_at(bytes, 18).map(u16::from_le_bytes) == Some(MACHINE_CUDA)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Section<'a> {
    pub name: Cow<'a, str>,
    pub kind: u32,
    pub flags: u64,
    pub link: u32,
    pub info: u32,
    pub alignment: u64,
    pub entry_size: u64,
    pub data: Cow<'a, [u8]>,
    /// The size of a section that has no bytes in the file.
    pub reserved: u64,
}

impl Section<'_> {
    pub fn is_code(&self) -> bool {
        self.flags & EXECUTE != 0
    }

    pub fn is_relocations(&self) -> bool {
        matches!(self.kind, REL | RELA)
    }

    /// Whether it holds `__device__` variables and strings.
    pub fn is_global(&self) -> bool {
        matches!(&*self.name, ".nv.global" | ".nv.global.init")
    }

    /// Whether it holds variables of any kind. A rewritten module uses the original's, or gets a copy of them.
    pub fn holds_variables(&self) -> bool {
        self.is_global() || self.name == USER_BANK_SECTION
    }

    /// The section that this one belongs to: the one that it relocates or describes, or whose data it holds.
    pub fn owner(&self) -> Option<usize> {
        let names_a_symbol = self.is_code() || matches!(self.kind, SYMTAB | MERCURY_CODE | MERCURY_SYMTAB);
        // The notes of cuBLAS's kernels for Turing and Ampere have -1 for none.
        let is_none = self.info == 0 || self.kind == NOTE && self.info == u32::MAX;
        (!is_none && (self.is_relocations() || !names_a_symbol)).then_some(self.info as usize)
    }

    pub fn size(&self) -> u64 {
        self.data.len() as u64 + self.reserved
    }

    pub fn has_addends(&self) -> bool {
        self.kind == RELA
    }

    pub fn relocations(&self) -> impl Iterator<Item = Relocation> {
        let size = if self.has_addends() { 24 } else { 16 };
        self.data.chunks_exact(size).map(|entry| {
            let field = |at| bytes_at(entry, at).map(u64::from_le_bytes);
            let info = field(8).unwrap_or_default();
            Relocation {
                offset: field(0).unwrap_or_default(),
                kind: info as u32,
                symbol: (info >> 32) as usize,
                addend: field(16).map(|addend| addend as i64),
            }
        })
    }

    pub fn set_relocations(&mut self, relocations: &[Relocation]) {
        let fields = relocations.iter().flat_map(|entry| {
            let info = (entry.symbol as u64) << 32 | u64::from(entry.kind);
            [entry.offset, info].into_iter().chain(entry.addend.map(|addend| addend as u64))
        });
        self.data = fields.flat_map(u64::to_le_bytes).collect();
    }

    pub fn to_owned(&self) -> Section<'static> {
        Section { name: self.name.to_string().into(), data: self.data.to_vec().into(), ..*self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: usize,
    /// `None` where the addend stands in the place that is relocated.
    pub addend: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub name: Cow<'a, str>,
    pub info: u8,
    pub other: u8,
    /// The index of its section, or 0 if it is undefined.
    pub section: usize,
    /// An index with a special meaning, such as "absolute", in place of `section`.
    pub special: u16,
    pub value: u64,
    pub size: u64,
}

impl Symbol<'_> {
    pub fn is_function(&self) -> bool {
        self.info & 15 == 2
    }

    pub fn is_section(&self) -> bool {
        self.info & 15 == 3
    }

    /// Whether it names a texture, surface or sampler reference.
    pub fn is_texture(&self) -> bool {
        matches!(self.info & 15, 10..=12)
    }

    pub fn is_kernel(&self) -> bool {
        self.is_function() && self.other & 0x10 != 0 && self.section != 0
    }

    /// Whether it is a device function with a section of its own.
    pub fn is_separate_function(&self) -> bool {
        self.is_function() && !self.is_kernel() && self.section != 0 && self.value == 0
    }

    /// What ptxas leaves in the table for a symbol that it has removed.
    pub fn removed() -> Symbol<'static> {
        Symbol { other: 1, ..Symbol::default() }
    }

    pub fn to_owned(&self) -> Symbol<'static> {
        Symbol { name: self.name.to_string().into(), ..*self }
    }
}

/// `write` rebuilds the symbol table and appends every name to its string table again. What the
/// string tables held stays in place, since prototype records point into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Elf<'a> {
    /// The file header up to the table offsets: identification, type, machine, version and entry.
    pub identity: [u8; 32],
    pub flags: u32,
    pub has_segments: bool,
    pub section_names: usize,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        if !is_cubin(bytes) {
            return Err(Error::Foreign);
        }
        let elf = Self::read(bytes).map_err(Error::cubin)?;
        let count = elf.sections.len();
        let is_invalid = |section: &Section| {
            section.owner().is_some_and(|owner| owner >= count)
                || section.alignment > MAX_ALIGNMENT
                || section.is_relocations() && section.relocations().any(|r| r.symbol >= elf.symbols.len())
        };
        if let Some(section) = elf.sections.iter().find(|section| is_invalid(section)) {
            return Err(Error::cubin(format!("section {} points outside the file", section.name)));
        }
        if let Some(symbol) = elf.symbols.iter().find(|symbol| symbol.section >= count) {
            return Err(Error::cubin(format!("symbol {} lies in no section", symbol.name)));
        }
        Ok(elf)
    }

    fn read(bytes: &'a [u8]) -> Result<Self, Box<dyn std::error::Error>> {
        let mut left = bytes.len().saturating_mul(MAX_SHARING);
        let mut counted = |part: &'a [u8]| {
            left = left.checked_sub(part.len()).ok_or("its sections or names lie on top of each other")?;
            Ok::<_, &str>(part)
        };
        let header = FileHeader64::<LE>::parse(bytes)?;
        let table = header.sections(LE, bytes)?;
        let (count, mut sections) = (table.len() as u32, Vec::with_capacity(table.len()));
        for section in table.iter() {
            let kind = section.sh_type(LE).0;
            let without_bytes = WITHOUT_BYTES.contains(&kind);
            let rebuilt = matches!(kind, 0 | SYMTAB);
            sections.push(Section {
                name: String::from_utf8_lossy(counted(table.section_name(LE, section)?)?),
                kind,
                flags: section.sh_flags(LE).0,
                // In cubins without code, CUDA 12.1 links the call graph to a section that is not there.
                link: Some(section.sh_link(LE)).filter(|&to| kind != 0 && to < count).unwrap_or(0),
                info: section.sh_info(LE),
                alignment: section.sh_addralign(LE),
                entry_size: section.sh_entsize(LE),
                data: if without_bytes || rebuilt { &[] } else { counted(section.data(LE, bytes)?)? }.into(),
                reserved: if without_bytes { section.sh_size(LE) } else { 0 },
            });
        }
        let table = table.symbols(LE, bytes, object::elf::SHT_SYMTAB)?;
        let mut symbols = Vec::with_capacity(table.len());
        for (index, symbol) in table.enumerate() {
            let section = table.symbol_section(LE, symbol, index)?;
            symbols.push(Symbol {
                name: String::from_utf8_lossy(counted(table.symbol_name(LE, symbol)?)?),
                info: symbol.st_info().0,
                other: symbol.st_other().0,
                section: section.map_or(0, |section| section.0),
                special: if section.is_some() { 0 } else { symbol.st_shndx(LE).0 },
                value: symbol.st_value(LE),
                size: symbol.st_size(LE),
            });
        }
        Ok(Self {
            identity: bytes_at(bytes, 0).unwrap_or_default(),
            flags: header.e_flags(LE).0,
            has_segments: !header.program_headers(LE, bytes)?.is_empty(),
            section_names: header.shstrndx(LE, bytes)? as usize,
            sections,
            symbols,
        })
    }

    /// The number in `sm_90`. ABI version 8 moved it up by a byte.
    pub fn architecture(&self) -> u32 {
        (if self.identity[8] >= 8 { self.flags >> 8 } else { self.flags }) & 0xff
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.sections.iter().position(|section| section.name == name)
    }

    /// The section that belongs to `owner` and whose name starts with `prefix`.
    pub fn find_owned(&self, owner: usize, prefix: &str) -> Option<usize> {
        self.sections.iter().position(|s| s.owner() == Some(owner) && s.name.starts_with(prefix))
    }

    /// The indices of the sections that relocate `target`.
    pub fn relocation_sections(&self, target: usize) -> impl Iterator<Item = usize> {
        (0..self.sections.len()).filter(move |&index| {
            self.sections[index].is_relocations() && self.sections[index].owner() == Some(target)
        })
    }

    pub fn relocations_of(&self, target: usize) -> impl Iterator<Item = Relocation> {
        self.relocation_sections(target).flat_map(|index| self.sections[index].relocations())
    }
}
