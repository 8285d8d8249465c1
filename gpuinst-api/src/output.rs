//! Where a tool puts its results.

use anyhow::Context;
use gpuinst_results::{Cell, Ratio, Table, TableKind, Text, record};

use crate::{Error, Result};

/// The tables that a hook reports. They are printed and stored as the user chose, and
/// `gpuinst report` sums them for each kernel.
#[derive(Debug, Default)]
pub struct Output {
    #[doc(hidden)]
    pub tables: Vec<Table>,
    #[doc(hidden)]
    pub indexed_parameters: Option<Vec<u32>>,
    /// Rows of earlier tables, whose memory histograms use again.
    spare_rows: Vec<Vec<Cell>>,
}

/// More than any histogram of opcodes has.
const MOST_SPARE_ROWS: usize = 512;

impl Output {
    /// Empties it for the next hook.
    #[doc(hidden)]
    pub fn clear(&mut self) {
        self.indexed_parameters = None;
        let room = MOST_SPARE_ROWS - self.spare_rows.len();
        self.spare_rows.extend(self.tables.drain(..).flat_map(|table| table.rows).take(room));
    }

    /// After [`Init::time_and_count_launches`](crate::Init::time_and_count_launches): the offsets of all the bytes of constant
    /// bank 0 that the launch has read through a register. Without them, such a launch may have read any argument.
    pub fn indexed_parameters(&mut self, offsets: impl IntoIterator<Item = u32>) {
        self.indexed_parameters = Some(offsets.into_iter().collect());
    }

    /// Reports a count for each of some names. The table and its first column are called `name`.
    pub fn histogram<K: Into<Cell>>(
        &mut self,
        name: impl Into<Text>,
        counts: impl IntoIterator<Item = (K, u64)>,
    ) -> Result<()> {
        let name = name.into();
        let row = |(key, count): (K, u64)| {
            let mut row = self.spare_rows.pop().unwrap_or_else(|| Vec::with_capacity(2));
            row.clear();
            row.extend([key.into(), count.into()]);
            row
        };
        let rows = counts.into_iter().map(row).collect();
        self.add(record!(Table { keys: vec![name.clone()], name, values: vec!["count".into()], rows }))
    }

    /// Reports a table. Each row has a cell for each of `keys`, which say what it is about, and
    /// then a number for each of `values`, which can be summed over launches.
    pub fn table(
        &mut self,
        name: impl Into<Text>,
        keys: &[&'static str],
        values: &[&'static str],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Result<()> {
        let [keys, values] = [keys, values].map(|names| names.iter().map(|&name| name.into()).collect());
        self.add(record!(Table { name: name.into(), keys, values, rows: rows.into_iter().collect() }))
    }

    /// Gives the latest table a column that shows its value `over` divided by its value `under`. Where
    /// rows are summed, the ratio is that of the sums.
    pub fn ratio(&mut self, name: &'static str, over: &'static str, under: &'static str) -> Result<()> {
        let table = self.tables.last_mut().with_context(|| format!("the ratio {name} has no table"))?;
        table.ratios.push(record!(Ratio { name: name.into(), over: over.into(), under: under.into() }));
        table.check().map_err(Error::msg)
    }

    /// Says how the latest table is printed and summed.
    pub fn kind(&mut self, kind: TableKind) -> Result<()> {
        self.tables.last_mut().context("there is no table to give a kind")?.kind = kind;
        Ok(())
    }

    fn add(&mut self, table: Table) -> Result<()> {
        table.check().map_err(Error::msg)?;
        let name = &table.name;
        anyhow::ensure!(self.tables.iter().all(|other| other.name != *name), "two tables are named {name}");
        self.tables.push(table);
        Ok(())
    }
}
