//! The CSV report: columns that identify the process and the kernel or launch, then the columns of one table.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::ranges::Ranges;
use super::totals::Totals;
use super::{By, Measure, Selection, ranking};
use crate::print::shape;
use crate::record::range_path;
use crate::{Cell, Error, Launch, Table, TableKind};

/// Stands for the total of each launch's counts, unless the tool has a table of this name.
const TOTALS: &str = "instructions";
/// Stands for the ranked table, with the same exception.
const RANKING: &str = "ranking";

pub fn write(
    out: &mut impl Write,
    selection: &Selection,
    totals: &Totals,
    wanted: Option<&str>,
    by: By,
) -> Result<(), Error> {
    if by.is_by_caller() || by.is_ranked() && wanted == Some(RANKING) && choose(totals, wanted).is_err() {
        return match wanted {
            None | Some(RANKING) => ranked(out, selection, totals, by),
            Some(name) => {
                Err(Error::Report(format!("the table {name} is not summed by {}; use --by range", by.name())))
            }
        };
    }
    if selection.sort.is_some() || selection.top.is_some() {
        return Err(Error::Report(format!("in CSV, --sort and --top go with --table {RANKING}")));
    }
    let chosen = choose(totals, wanted)?;
    let is_timed = totals.processes.iter().any(|process| process.header.timed);
    if let Some(table) = chosen.filter(|table| table.kind == TableKind::Single && by != By::Launch) {
        return Err(Error::Report(format!("the table {} cannot be summed; use --by launch", table.name)));
    }
    let mut csv = ::csv::Writer::from_writer(out);
    let lead: &[&str] = match by {
        By::Launch => &["process", "kernel", "launch", "grid", "block", "range"],
        By::Range => &["process", "range", "kernel", "launches"],
        _ => &["process", "kernel", "launches"],
    };
    let sums = &[TOTALS, "time_ns"][..1 + usize::from(is_timed)];
    let columns: Vec<&str> =
        chosen.map_or(sums.into(), |table| table.shown_columns().map(|c| &**c).collect());
    csv.write_record(lead.iter().chain(&columns).map(|name| without_formula(name))).map_err(output_error)?;

    let mut rows = |lead: &[Cell], numbers: [Option<u64>; 2], tables: &[Table]| {
        let total = [Vec::from_iter(numbers[..sums.len()].iter().copied().map(number))];
        let alike = tables.iter().filter(|table| chosen.is_some_and(|chosen| same_shape(table, chosen)));
        let lead = Vec::from_iter(lead.iter().map(field));
        let mut rows = alike.flat_map(|table| &table.rows).chain(total.iter().filter(|_| chosen.is_none()));
        rows.try_for_each(|row| {
            let ratios = chosen.into_iter().flat_map(|table| table.ratios_in(row)).map(|ratio| field(&ratio));
            lead.iter().try_for_each(|field| csv.write_field(field)).map_err(output_error)?;
            csv.write_record(row.iter().map(field).chain(ratios)).map_err(output_error)
        })
    };
    let (dictionary, positions) = (&totals.shared.dictionary, totals.shared.nests.positions());
    for process in &totals.processes {
        let text = |text: &str| Cell::from(text.to_owned());
        if by == By::Launch {
            selection.each_launch(process, |Launch { record, kernel, caller, tables, .. }| {
                let (grid, block) = (shape(record.grid).into(), shape(record.block).into());
                let range = caller.range_path().into();
                let lead =
                    [text(&process.name), text(&kernel.name), record.number.into(), grid, block, range];
                rows(&lead, [record.instructions, record.time.map(|time| time.duration_ns)], tables)
            })?;
        }
        for kernel in process.kernels.iter().filter(|_| matches!(by, By::Kernel | By::Rank)) {
            let lead = [text(&process.name), text(&kernel.name), kernel.sums.launches.into()];
            rows(&lead, [kernel.sums.instructions, kernel.sums.time_ns], &kernel.sums.tables(dictionary))?;
        }
        for (ranges, (kernel, sums)) in Ranges::new(process, &totals.shared, &positions).each_kernel() {
            let lead =
                [text(&process.name), range_path(&ranges).into(), text(&kernel.name), sums.launches.into()];
            rows(&lead, [sums.instructions, sums.time_ns], &sums.tables(dictionary))?;
        }
        if chosen.is_some() {
            let mut process_only = vec![text(&process.name)];
            process_only.resize(lead.len(), "".into());
            rows(&process_only, [None; 2], &process.summary)?;
        }
    }
    Ok(csv.flush()?)
}

/// The rows of the ranked tables, with the columns that any of them has.
fn ranked(out: &mut impl Write, selection: &Selection, totals: &Totals, by: By) -> Result<(), Error> {
    let rankings = ranking::all(selection, totals, by)?;
    let columns = BTreeSet::from_iter(rankings.iter().flat_map(|ranking| ranking.columns()));
    let mut csv = ::csv::Writer::from_writer(out);
    let lead = ["process", by.name(), "short_name"];
    csv.write_record(lead.into_iter().chain(columns.iter().copied().map(Measure::field)))
        .map_err(output_error)?;
    for ranking in &rankings {
        for row in ranking.top(selection.top) {
            let lead = [&ranking.runs[0].name, row.name, &row.short_name].map(without_formula);
            let numbers = columns.iter().map(|&measure| field(&number(row.figures.get(measure))));
            csv.write_record(lead.into_iter().chain(numbers)).map_err(output_error)?;
        }
    }
    Ok(csv.flush()?)
}

fn number(number: Option<u64>) -> Cell {
    number.map_or("".into(), Cell::from)
}

fn same_shape(a: &Table, b: &Table) -> bool {
    a.name == b.name && a.columns().eq(b.columns())
}

/// The table to write, or `None` for the totals.
fn choose<'a>(totals: &'a Totals, wanted: Option<&str>) -> Result<Option<&'a Table>, Error> {
    let (mut shapes, mut some_have_only_totals) = (Vec::<&Table>::new(), false);
    for process in &totals.processes {
        let of_launches =
            || process.kernels.iter().flat_map(|kernel| kernel.sums.heads(&totals.shared.dictionary));
        let counts = process.kernels.iter().any(|kernel| kernel.sums.instructions.is_some());
        some_have_only_totals |= counts && of_launches().next().is_none();
        for table in of_launches().chain(&process.summary) {
            if !shapes.iter().any(|known| same_shape(known, table)) {
                shapes.push(table);
            }
        }
    }
    let names = shapes.iter().map(|table| &*table.name).chain([TOTALS]).collect::<Vec<_>>().join(", ");
    shapes.retain(|table| wanted.is_none_or(|name| table.name == name));
    match (&shapes[..], wanted) {
        ([], None | Some(TOTALS)) => Ok(None),
        ([only], _) if wanted.is_some() || !some_have_only_totals => Ok(Some(only)),
        ([], Some(name)) => Err(Error::Report(format!("there is no table {name}; there are: {names}"))),
        (_, None) => Err(Error::Report(format!("CSV holds one table; choose with --table from: {names}"))),
        (_, Some(name)) => Err(Error::Report(format!("the tables named {name} differ in their columns"))),
    }
}

fn field(cell: &Cell) -> String {
    without_formula(&cell.to_string())
}

/// `text` for a CSV field, with a `'` before what a spreadsheet could run as a formula. Depending on its
/// settings, one starts a cell after a semicolon, a tab or a line's end too, and skips spaces and quotes.
pub fn without_formula(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for cell in text.split_inclusive([';', '\t', '\r', '\n']) {
        if cell.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) {
            safe.push('\'');
        }
        safe.push_str(cell);
    }
    safe
}

fn output_error(error: ::csv::Error) -> Error {
    match error.into_kind() {
        ::csv::ErrorKind::Io(cause) => cause.into(),
        other => io::Error::other(format!("{other:?}")).into(),
    }
}
