//! The rows of a ranked table, joined from the runs of several tools.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::report::By;
use crate::report::measure::{Figures, Measure};
use crate::report::names::short_names;
use crate::report::nests::{Nest, Nests};
use crate::report::ordered::Map;
use crate::report::rating::Rating;
use crate::report::totals::{Identity, KernelTotals, ProcessTotals};
use crate::{Cell, Error};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Kernel,
    Transfer,
    Op,
    Line,
    /// What is in no range, or has no line.
    Rest,
}

#[derive(Serialize)]
pub struct Row<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub short_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mangled: Option<&'a str>,
    #[serde(skip)]
    pub figures: Figures,
    /// From the timed run.
    #[serde(skip)]
    pub rating: Rating,
    /// For a kernel: each run that has it, and the sums there.
    #[serde(skip)]
    pub parts: Vec<(&'a ProcessTotals<'a>, &'a KernelTotals)>,
}

/// What matches a row across runs.
#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Kernel(Identity),
    Transfer(&'a str),
    Group(Nest),
}

impl<'a> Row<'a> {
    fn new(kind: Kind, name: &'a str) -> Self {
        Self {
            kind,
            name,
            short_name: String::new(),
            mangled: None,
            figures: Figures::default(),
            rating: Rating::default(),
            parts: Vec::new(),
        }
    }

    fn of_group(nest: Nest, nests: &'a Nests, by: By) -> Self {
        match (nests.ranges(nest).pop(), by) {
            (Some(name), By::Op) => Self::new(Kind::Op, name),
            (Some(name), _) => Self::new(Kind::Line, name),
            (None, By::Op) => Self::new(Kind::Rest, "(in no range)"),
            (None, _) => Self::new(Kind::Rest, "(no line)"),
        }
    }

    /// Takes from `figures` the columns whose source is `run`, and the launches if no earlier run had the row.
    fn take(
        &mut self,
        (figures, rating): (&Figures, &Rating),
        run: &ProcessTotals,
        sources: &[(Measure, &ProcessTotals)],
    ) {
        for &(measure, source) in sources {
            if measure == Measure::Time && std::ptr::eq(run, source) {
                self.rating = *rating;
            }
            if self.figures.get(measure).is_none()
                && (std::ptr::eq(run, source) || measure == Measure::Launches)
            {
                // A tool may store no table where there was nothing to count.
                let is_counted = self.kind != Kind::Transfer && rating.uncounted == 0;
                let zero = (measure != Measure::Copied && is_counted).then_some(0);
                self.figures = self.figures.with(measure, figures.get(measure).or(zero));
            }
        }
    }
}

/// `sources` has the run from which each column is taken.
pub fn joined<'a>(
    runs: &[&'a ProcessTotals<'a>],
    sources: &[(Measure, &ProcessTotals)],
    nests: &'a Nests,
    by: By,
) -> Vec<Row<'a>> {
    let mut rows = Map::<Key, Row>::default();
    for &run in runs {
        if by.is_by_caller() {
            for (&nest, group) in &run.tally.groups {
                let row = rows.entry(Key::Group(nest)).or_insert_with(|| Row::of_group(nest, nests, by));
                row.take((&group.figures, &group.rating), run, sources);
            }
            continue;
        }
        for kernel in &run.kernels {
            let new = || Row { mangled: Some(&kernel.mangled), ..Row::new(Kind::Kernel, &kernel.name) };
            let row = rows.entry(Key::Kernel(kernel.identity())).or_insert_with(new);
            row.take((&kernel.figures, &kernel.rating), run, sources);
            row.parts.push((run, kernel));
        }
        for (kind, group) in &run.tally.transfers {
            let row = rows.entry(Key::Transfer(kind)).or_insert_with(|| Row::new(Kind::Transfer, kind));
            row.take((&group.figures, &group.rating), run, sources);
        }
    }
    rows.into_values().collect()
}

/// Counts the findings of all runs. One names its kernel and no more, so it goes to the first row with that name.
pub fn count_findings(runs: &[&ProcessTotals], rows: &mut [Row], total: &mut Figures) -> Result<(), Error> {
    let none = Figures::default().with(Measure::Errors, Some(0)).with(Measure::Warnings, Some(0));
    for &run in runs {
        for table in run.summary.iter().filter(|table| table.name == "findings") {
            let column = |name| table.keys.iter().position(|key| key == name);
            let Some((severity, kernel)) = column("severity").zip(column("kernel")) else { continue };
            let mut found = FxHashMap::<String, Figures>::default();
            total.add(&none)?;
            for finding in &table.rows {
                let is_error = finding[severity] == Cell::from("error");
                let measure = if is_error { Measure::Errors } else { Measure::Warnings };
                found.entry(finding[kernel].to_string()).or_insert(none).count(measure, [1])?;
                total.count(measure, [1])?;
            }
            for row in rows.iter_mut().filter(|row| row.parts.iter().any(|part| std::ptr::eq(part.0, run))) {
                row.figures.add(&found.remove(row.name).unwrap_or(none))?;
            }
        }
    }
    Ok(())
}

pub fn shorten_names(rows: &mut [Row]) {
    let kernels = rows.iter().filter(|row| row.kind == Kind::Kernel);
    let mut short = short_names(kernels.map(|row| row.name)).into_iter();
    for row in rows {
        let of_kernel = if row.kind == Kind::Kernel { short.next() } else { None };
        row.short_name = of_kernel.unwrap_or_else(|| row.name.into());
    }
}
