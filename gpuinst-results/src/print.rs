//! Launches and tables as text.

use std::borrow::Cow;
use std::io::{self, Write};

pub use crate::nvbit_lines::{Nvbit, NvbitLines};
pub use crate::wording::{Grouped, duration, plural, printable};
use crate::{Caller, Cell, Counts, Header, Launch, Table, TableKind, Transfer, Unit};

const BAR_WIDTH: u128 = 30;

/// `1,024 warp instructions`.
pub fn instructions(count: u64, header: &Header) -> String {
    format!("{} {}", Grouped(count), counted(header))
}

/// `warp instructions`.
pub(crate) fn counted(header: &Header) -> String {
    let unit = if header.unit == Unit::Warps { "warp" } else { "thread" };
    let guards = if header.exclude_predicated_off { " with a true guard" } else { "" };
    format!("{unit} instructions{guards}")
}

/// `4x2x1`.
pub fn shape([x, y, z]: [u32; 3]) -> String {
    format!("{x}x{y}x{z}")
}

/// A launch in our own layout.
pub fn launch(out: &mut impl Write, header: &Header, launch: &Launch) -> io::Result<()> {
    let record = &launch.record;
    let node = if record.graph { " (graph node)" } else { "" };
    writeln!(out, "launch {}{node}: {}", record.number, printable(&launch.kernel.name))?;
    write!(out, "  grid {}, block {}", shape(record.grid), shape(record.block))?;
    record.instructions.iter().try_for_each(|&count| write!(out, ", {}", instructions(count, header)))?;
    record.time.iter().try_for_each(|time| write!(out, ", {}", duration(time.duration_ns)))?;
    match record.counts {
        Some(Counts::Carried) => writeln!(out, ", counts carried over")?,
        Some(Counts::Missing) => writeln!(out, ", not counted")?,
        _ => writeln!(out)?,
    }
    caller(out, launch.caller)?;
    tables(out, launch.tables)
}

/// A copy or a memset, in the layout of a launch.
pub fn transfer(out: &mut impl Write, transfer: &Transfer, called_by: &Caller) -> io::Result<()> {
    let node = if transfer.graph { " (graph node)" } else { "" };
    let (bytes, time) = (plural(transfer.bytes, "byte", "bytes"), duration(transfer.time.duration_ns));
    writeln!(out, "{}{node}\n  {bytes}, {time}", printable(&transfer.kind))?;
    caller(out, called_by)
}

fn caller(out: &mut impl Write, caller: &Caller) -> io::Result<()> {
    if !caller.ranges.is_empty() {
        writeln!(out, "  in {}", printable(&caller.range_path()))?;
    }
    let mut frames = caller.stack.iter().chain(caller.line.iter().filter(|_| caller.stack.is_empty()));
    frames.try_for_each(|frame| writeln!(out, "  from {}", printable(frame)))
}

/// Tables in aligned columns. A histogram is sorted by its counts, and gets shares and bars.
pub fn tables(out: &mut impl Write, tables: &[Table]) -> io::Result<()> {
    for table in tables {
        if tables.len() > 1 {
            writeln!(out, "  {}:", printable(&table.name))?;
        }
        if table.is_histogram() { histogram(out, table)? } else { columns(out, table)? }
    }
    Ok(())
}

fn text(cell: &Cell) -> Cow<'_, str> {
    match cell {
        Cell::Number(number) => Grouped(*number).to_string().into(),
        Cell::Text(text) => printable(text),
    }
}

pub(crate) fn counts(histogram: &Table) -> Vec<(&Cell, u64)> {
    histogram.rows.iter().filter_map(|row| Some((row.first()?, row.get(1)?.number()?))).collect()
}

fn histogram(out: &mut impl Write, table: &Table) -> io::Result<()> {
    let mut rows = counts(table);
    let is_ranges = table.kind == TableKind::Ranges;
    rows.sort_by_key(|&(name, count)| (std::cmp::Reverse(if is_ranges { 0 } else { count }), name));
    let most = rows.iter().map(|row| row.1).max().unwrap_or(0).max(1);
    let total = rows.iter().map(|row| row.1 as f64).sum::<f64>().max(1.0);
    let names = rows.iter().map(|row| text(row.0).chars().count()).max().unwrap_or(0).min(200);
    let numbers = Grouped(most).to_string().len();
    for (name, count) in rows {
        let bar = "#".repeat((u128::from(count) * BAR_WIDTH).div_ceil(most.into()) as usize);
        let share = 100.0 * count as f64 / total;
        let name =
            if is_ranges { format!("{:>names$}", text(name)) } else { format!("{:names$}", text(name)) };
        let line = format!("  {name}  {:>numbers$}  {share:5.1}%  {bar}", Grouped(count));
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

fn columns(out: &mut impl Write, table: &Table) -> io::Result<()> {
    let heads = table.shown_columns().map(|name| printable(name)).collect();
    let rows = table.rows.iter().map(|row| {
        row.iter().map(text).chain(table.ratios_in(row).map(|ratio| ratio.to_string().into())).collect()
    });
    let lines: Vec<Vec<Cow<str>>> = std::iter::once(heads).chain(rows).collect();
    let width = |column: usize| {
        lines.iter().filter_map(|line| line.get(column)).map(|cell| cell.chars().count()).max()
    };
    let widths: Vec<usize> = (0..lines[0].len()).map(|column| width(column).unwrap_or(0).min(200)).collect();
    let is_number = |column: usize| {
        column >= table.keys.len() || table.rows.first().and_then(|row| row.get(column)?.number()).is_some()
    };
    for line in &lines {
        let cells = line.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if is_number(column) { format!("  {cell:>width$}") } else { format!("  {cell:width$}") }
        });
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}
