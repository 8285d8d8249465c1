//! Consecutive events of one launch, which make one file. They are kept in the device's compact form.

use std::path::Path;

use anyhow::Result;
use gpuinst_results::trace::{Copy, Event, Pattern, Values};
use rustc_hash::FxHashMap;

use super::file::{File, heads};
use crate::export::columns::{COPY, LANES, Row, SITE, Value, WARP, optional};
use crate::export::walk::Traced;

/// DuckDB's own size. It gives each of its threads a row group.
const GROUP_ROWS: usize = 122_880;

pub struct Part {
    /// Its `events` are those before this part.
    pub of: Traced,
    events: Vec<Kept>,
    values: Vec<u64>,
    copies: Vec<Copy>,
}

/// An event that borrows nothing.
struct Kept {
    block: u32,
    warp: u8,
    site: u32,
    mask: u32,
    values: KeptValues,
}

enum KeptValues {
    None,
    Regular(Pattern),
    /// From this index in `values`.
    Each(usize),
    Copy(usize),
}

impl Part {
    pub fn new(of: Traced) -> Self {
        Self { of, events: Vec::new(), values: Vec::new(), copies: Vec::new() }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&*self.events)
            + size_of_val(&*self.values)
            + size_of_val(&*self.copies)
    }

    pub fn push(&mut self, event: &Event) {
        let values = match event.values {
            Values::None => KeptValues::None,
            Values::Regular(pattern) => KeptValues::Regular(pattern),
            Values::Copy(copy) => {
                self.copies.push(*copy);
                KeptValues::Copy(self.copies.len() - 1)
            }
            _ => {
                let start = self.values.len();
                event.lanes().for_each(|(_, value)| self.values.push(value));
                KeptValues::Each(start)
            }
        };
        let Event { block, warp, site, mask, .. } = *event;
        self.events.push(Kept { block, warp, site, mask, values });
    }

    fn row(&self, index: usize) -> Row<'_> {
        let Kept { block, warp, site, mask, ref values } = self.events[index];
        let values = match *values {
            KeptValues::None => Values::None,
            KeptValues::Regular(pattern) => Values::Regular(pattern),
            KeptValues::Each(start) => Values::Each(&self.values[start..][..mask.count_ones() as usize]),
            KeptValues::Copy(index) => Values::Copy(&self.copies[index]),
        };
        let position = self.of.events + index as u64;
        Row { of: &self.of, position, event: Event { block, warp, site, mask, values } }
    }

    /// The process and the launch are in the name of `folder`, and not in the file.
    pub fn write(&self, folder: &Path, number: u64) -> Result<()> {
        let columns = heads(WARP).chain(heads(SITE)).chain(heads(LANES)).chain(heads(COPY));
        let mut file = File::create(folder, number, columns.collect())?;
        for start in (0..self.events.len()).step_by(GROUP_ROWS) {
            let range = start..self.events.len().min(start + GROUP_ROWS);
            let (sites, slots) = sites(&self.events[range.clone()]);
            let mut group = file.row_group()?;
            let rows = || range.clone().map(|index| self.row(index));
            for (_, _, get) in WARP {
                group.column(|out| rows().try_for_each(|row| out.push(&get(&row))))?;
            }
            for (_, _, get) in SITE {
                let values: Vec<Value> = sites.iter().map(|&site| get(&self.of.kernel.sites[site])).collect();
                group.column(|out| slots.iter().try_for_each(|&slot| out.push(&values[slot])))?;
            }
            for (_, _, get) in LANES {
                group.column(|out| rows().try_for_each(|row| out.push(&get(&row))))?;
            }
            for (_, _, get) in COPY {
                group.column(|out| match self.copies[..] {
                    [] => out.push_nulls(range.len()),
                    _ => rows().try_for_each(|row| out.push(&optional(row.copy(), get))),
                })?;
            }
            group.close()?;
        }
        file.close()
    }
}

/// The sites that occur, and for each event which of them it has.
fn sites(events: &[Kept]) -> (Vec<usize>, Vec<usize>) {
    let (mut sites, mut known) = (Vec::new(), FxHashMap::default());
    let slots = events.iter().map(|event| {
        *known.entry(event.site).or_insert_with(|| {
            sites.push(event.site as usize);
            sites.len() - 1
        })
    });
    let slots = slots.collect();
    (sites, slots)
}
