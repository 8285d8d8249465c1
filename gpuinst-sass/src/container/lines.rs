//! Source lines, from the DWARF line table that `-lineinfo` and `-G` leave in a cubin.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use gimli::{AttributeValue, DebugLine, DebugLineOffset, EndianSlice, LittleEndian};
use rustc_hash::FxHashMap;

use super::bytes_at;
use crate::{Cubin, Error, Instruction, Kernel};

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    /// The file's path as the compiler saw it.
    pub file: Arc<str>,
    /// The line, from 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// The index of a section of code, and the ids of its instructions.
type SectionIds = (usize, Range<usize>);

/// The source lines of one kernel's instructions.
#[derive(Clone, Debug, Default)]
pub struct SourceLines {
    /// The id of the first instruction of each run with one line, in rising order.
    runs: Vec<(usize, Option<SourceLine>)>,
}

impl SourceLines {
    /// Reads the lines of `kernel`, which was decoded from `cubin`. There are none unless it was
    /// compiled with `-lineinfo` or `-G`.
    pub fn read(cubin: &Cubin, kernel: &Kernel) -> Result<Self, Error> {
        Self::of_sections(
            cubin,
            &Vec::from_iter(kernel.sections.iter().map(|it| (it.original, it.ids.clone()))),
        )
    }

    pub(super) fn of_sections(cubin: &Cubin, sections: &[SectionIds]) -> Result<Self, Error> {
        let elf = &cubin.elf;
        let Some(index) = elf.find(".debug_line") else { return Ok(Self::default()) };

        // Every function starts at 0 until it is relocated: put each section at index << 32.
        let mut table = elf.sections[index].data.to_vec();
        for relocation in elf.relocations_of(index) {
            let (symbol, at) = (&elf.symbols[relocation.symbol], relocation.offset as usize);
            let addend = relocation.addend.or(bytes_at(&table, at).map(i64::from_le_bytes)).unwrap_or(0);
            let place = table.get_mut(at..).and_then(<[u8]>::first_chunk_mut);
            if let Some(place) = place.filter(|_| elf.sections[symbol.section].is_code()) {
                let address = ((symbol.section as u64) << 32).wrapping_add(symbol.value);
                *place = address.wrapping_add_signed(addend).to_le_bytes();
            }
        }
        let mut runs =
            read_runs(&table, sections).map_err(|e| Error::cubin(format!("its line table: {e}")))?;
        // The end of one function may be the start of the next, and the last row for a place holds.
        runs.sort_by_key(|(id, line)| (*id, line.is_some()));
        Ok(Self { runs })
    }

    /// The innermost source line of `instruction`.
    pub fn of(&self, instruction: &Instruction) -> Option<&SourceLine> {
        self.of_id(instruction.id())
    }

    pub(super) fn of_id(&self, id: usize) -> Option<&SourceLine> {
        let after = self.runs.partition_point(|run| run.0 <= id);
        self.runs.get(after.checked_sub(1)?)?.1.as_ref()
    }
}

fn read_runs(table: &[u8], sections: &[SectionIds]) -> gimli::Result<Vec<(usize, Option<SourceLine>)>> {
    let text = |value: AttributeValue<EndianSlice<LittleEndian>>| match value {
        AttributeValue::String(text) => text.to_string_lossy().into_owned(),
        _ => String::new(),
    };
    let mut runs: Vec<_> = sections.iter().map(|(_, ids)| (ids.start, None)).collect();
    let mut offset = 0;
    while offset < table.len() {
        let program = DebugLine::new(table, LittleEndian).program(DebugLineOffset(offset), 8, None, None)?;
        let header = program.header();
        offset += header.unit_length() + usize::from(header.format().initial_length_size());
        let mut paths = FxHashMap::<u64, Arc<str>>::default();
        let mut rows = program.rows();
        while let Some((header, row)) = rows.next_row()? {
            let Some((_, ids)) = sections.iter().find(|s| s.0 as u64 == row.address() >> 32) else {
                continue;
            };
            let id = ids.start + row.address() as u32 as usize / Instruction::SIZE;
            if id >= ids.end {
                continue;
            }
            let place = row.file(header).zip(row.line()).filter(|_| !row.end_sequence());
            let line = place.map(|(file, line)| {
                let file = paths.entry(row.file_index()).or_insert_with(|| {
                    let folder = file.directory(header).map(text).unwrap_or_default();
                    Path::new(&folder).join(text(file.path_name())).to_string_lossy().into()
                });
                SourceLine { file: file.clone(), line: line.get() as u32 }
            });
            runs.push((id, line));
        }
    }
    Ok(runs)
}
