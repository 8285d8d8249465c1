//! Sums a process's launches for each kernel.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{Account, Cell, Error, Header, Launch, Process, Table, TableKind};

pub struct ProcessTotals<'a> {
    /// One, or the ranks that are summed here.
    pub sources: Vec<&'a Process>,
    pub name: String,
    pub header: Header,
    /// The busiest first.
    pub kernels: Vec<KernelTotals>,
    pub summary: Vec<Table>,
    pub account: Option<Account>,
    /// The launches that were not chosen.
    pub left_out: u64,
}

#[derive(Default, Serialize)]
pub struct KernelTotals {
    pub kernel: u32,
    pub name: String,
    pub mangled: String,
    /// How many of the process's kernels with a lower id have the same mangled name.
    #[serde(skip)]
    pub namesake: usize,
    /// The ranges of these launches, if the kernel has an entry for each.
    #[serde(skip)]
    pub ranges: Vec<String>,
    #[serde(flatten)]
    pub sums: Sums,
}

#[derive(Default, Serialize)]
pub struct Sums {
    pub launches: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<u64>,
    pub tables: Vec<Table>,
    /// The columns of the tables that cannot be summed.
    #[serde(skip)]
    pub singles: Vec<Table>,
    /// For each table, the row that has these keys.
    #[serde(skip)]
    rows: Vec<FxHashMap<Vec<Cell>, usize>>,
}

impl<'a> ProcessTotals<'a> {
    /// `choose` gives the ranges under which a launch is summed, or `None` to leave it out.
    pub fn read(
        source: &'a Process,
        mut choose: impl FnMut(&Launch) -> Option<Vec<String>>,
    ) -> Result<Self, Error> {
        let (mut reader, mut left_out) = (source.read()?, 0);
        let mut entries = BTreeMap::<(u32, Vec<String>), KernelTotals>::new();
        while let Some(launch) = reader.next_launch()? {
            let Some(ranges) = choose(&launch) else {
                left_out += 1;
                continue;
            };
            let totals = entries.entry((launch.kernel.id, ranges)).or_insert_with_key(|key| KernelTotals {
                kernel: launch.kernel.id,
                name: launch.kernel.name.clone(),
                mangled: launch.kernel.mangled.clone(),
                ranges: key.1.clone(),
                ..KernelTotals::default()
            });
            totals.sums.add(1, launch.record.instructions, launch.tables)?;
        }
        let mut kernels = Vec::from_iter(entries.into_values());
        let mut namesakes = FxHashMap::<String, usize>::default();
        for entries in kernels.chunk_by_mut(|a, b| a.kernel == b.kernel) {
            let count = *namesakes.entry(entries[0].mangled.clone()).and_modify(|it| *it += 1).or_default();
            entries.iter_mut().for_each(|entry| entry.namesake = count);
        }
        kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.sums.instructions));
        // A tool may report one table in many pieces.
        let (header, summary, account) =
            (reader.header().clone(), sum(reader.summary())?, reader.account().cloned());
        Ok(Self { sources: vec![source], name: source.name(), header, kernels, summary, account, left_out })
    }
}

impl KernelTotals {
    /// What pairs it with the same kernel in another process.
    pub fn identity(&self) -> (String, usize) {
        (self.mangled.clone(), self.namesake)
    }
}

/// One table for each kind among `tables` that can be summed.
pub fn sum<'a>(tables: impl IntoIterator<Item = &'a Table>) -> Result<Vec<Table>, Error> {
    let mut totals = Sums::default();
    totals.add(0, None, tables).map(|()| totals.tables)
}

impl Sums {
    pub fn all_tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().chain(&self.singles)
    }

    pub fn absorb(&mut self, other: &Self) -> Result<(), Error> {
        self.add(other.launches, other.instructions, other.all_tables())
    }

    pub fn add<'a>(
        &mut self,
        launches: u64,
        instructions: Option<u64>,
        tables: impl IntoIterator<Item = &'a Table>,
    ) -> Result<(), Error> {
        self.launches += launches;
        if let Some(count) = instructions {
            self.instructions = Some(add(self.instructions.unwrap_or(0), count)?);
        }
        tables.into_iter().try_for_each(|table| self.merge(table))
    }

    fn merge(&mut self, table: &Table) -> Result<(), Error> {
        let alike =
            |ours: &Table| ours.name == table.name && ours.keys == table.keys && ours.values == table.values;
        if table.kind == TableKind::Single {
            if !self.singles.iter().any(alike) {
                self.singles.push(Table { rows: Vec::new(), ..table.clone() });
            }
            return Ok(());
        }
        let index = self.tables.iter().position(alike).unwrap_or_else(|| {
            self.tables.push(Table { rows: Vec::new(), ..table.clone() });
            self.rows.push(FxHashMap::default());
            self.tables.len() - 1
        });
        let (sums, places) = (&mut self.tables[index].rows, &mut self.rows[index]);
        for row in &table.rows {
            let (keys, values) = row.split_at(table.keys.len());
            let Some(&place) = places.get(keys) else {
                places.insert(keys.into(), sums.len());
                sums.push(row.clone());
                continue;
            };
            for (sum, value) in sums[place][keys.len()..].iter_mut().zip(values) {
                *sum = add(sum.number().unwrap_or(0), value.number().unwrap_or(0))?.into();
            }
        }
        Ok(())
    }
}

pub fn add(a: u64, b: u64) -> Result<u64, Error> {
    a.checked_add(b).ok_or_else(|| Error::Report("a sum does not fit in 64 bits".into()))
}
