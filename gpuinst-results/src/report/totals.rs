//! Sums a process's launches for each kernel.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{Account, Cell, Error, Header, Process, Table, TableKind};

pub struct ProcessTotals<'a> {
    pub source: &'a Process,
    pub name: String,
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
            totals.launches += 1;
            if let Some(count) = launch.record.instructions {
                totals.instructions = Some(add(totals.instructions.unwrap_or(0), count)?);
            }
            launch.tables.iter().try_for_each(|table| totals.merge(table))?;
        }
        let mut kernels: Vec<KernelTotals> = kernels.into_values().collect();
        kernels.sort_by_key(|kernel| std::cmp::Reverse(kernel.instructions));
        // A tool may report one table in many pieces.
        let mut summary = KernelTotals::default();
        reader.summary().iter().try_for_each(|table| summary.merge(table))?;
        let (header, summary, account) = (reader.header().clone(), summary.tables, reader.account().cloned());
        Ok(Self { source, name: source.name(), header, kernels, summary, account })
    }
}

impl KernelTotals {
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

fn add(a: u64, b: u64) -> Result<u64, Error> {
    a.checked_add(b).ok_or_else(|| Error::Report("a sum does not fit in 64 bits".into()))
}
