//! Sums a process's launches for each kernel.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{Account, Cell, Error, Header, Process, Table, TableKind};

pub struct ProcessTotals<'a> {
    pub source: &'a Process,
    pub name: String,
    /// The names of the processes that are summed here, if they are several.
    pub members: Vec<String>,
    pub header: Header,
    /// The busiest first.
    pub kernels: Vec<KernelTotals>,
    pub summary: Vec<Table>,
    pub account: Option<Account>,
}

#[derive(Default, Serialize)]
pub struct KernelTotals {
    pub kernel: u32,
    pub name: String,
    pub mangled: String,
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
    pub fn read(source: &'a Process) -> Result<Self, Error> {
        let mut reader = source.read()?;
        let mut kernels = BTreeMap::<u32, KernelTotals>::new();
        while let Some(launch) = reader.next_launch()? {
            let totals = kernels.entry(launch.kernel.id).or_insert_with(|| KernelTotals {
                kernel: launch.kernel.id,
                name: launch.kernel.name.clone(),
                mangled: launch.kernel.mangled.clone(),
                ..KernelTotals::default()
            });
            totals.add(1, launch.record.instructions, launch.tables)?;
        }
        let mut kernels: Vec<KernelTotals> = kernels.into_values().collect();
        kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.instructions));
        // A tool may report one table in many pieces.
        let (header, summary, account) =
            (reader.header().clone(), sum(reader.summary())?, reader.account().cloned());
        Ok(Self { source, name: source.name(), members: Vec::new(), header, kernels, summary, account })
    }
}

/// One table for each kind among `tables` that can be summed.
pub fn sum<'a>(tables: impl IntoIterator<Item = &'a Table>) -> Result<Vec<Table>, Error> {
    let mut totals = KernelTotals::default();
    totals.add(0, None, tables).map(|()| totals.tables)
}

impl KernelTotals {
    pub fn absorb(&mut self, other: &Self) -> Result<(), Error> {
        self.add(other.launches, other.instructions, other.tables.iter().chain(&other.singles))
    }

    fn add<'a>(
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
