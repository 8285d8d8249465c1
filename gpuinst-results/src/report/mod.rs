//! Renders stored results as text, JSON, CSV or a web page, and compares two runs.
//!
//! ```no_run
//! use gpuinst_results::report::{self, By, Format, Selection};
//!
//! let processes = gpuinst_results::open("results".as_ref())?;
//! let attention = Selection::new(&processes).within(|range| range.contains("attention"));
//! report::write(&mut std::io::stdout(), &attention, &Format::Text, By::Range)?;
//! # Ok::<(), gpuinst_results::Error>(())
//! ```

mod busy;
mod checked;
mod csv;
mod diff;
mod gap;
mod html;
mod idle;
mod inputs;
mod json;
mod measure;
mod names;
mod nests;
mod opcodes;
mod ordered;
mod packed;
mod programs;
mod ranges;
mod ranking;
mod ranks;
mod rating;
mod selection;
mod sums;
mod tally;
mod text;
mod totals;

use std::io::Write;

pub use self::csv::without_formula;
pub use self::diff::{Diff, Limit};
pub use self::gap::Gap;
pub use self::html::write_html;
pub use self::inputs::{Inputs, is_page};
pub use self::measure::Measure;
pub use self::names::short_name;
pub use self::selection::{By, Selection};
use crate::Error;

/// The form of a report.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Text for a terminal.
    #[default]
    Text,
    /// One JSON document.
    Json,
    /// One row for each row of a table. Its name is needed only if there are several.
    Csv(Option<String>),
}

/// Writes the report, and returns what is missing from the results. Memory grows with the report's kernels and
/// ranges, not with the launches.
pub fn write(
    out: &mut impl Write,
    selection: &Selection,
    format: &Format,
    by: By,
) -> Result<Vec<Gap>, Error> {
    let totals = selection.totals(by, |_, _, _, _| ())?;
    match format {
        Format::Text => text::write(out, selection, &totals, by)?,
        Format::Json => json::write(out, selection, &totals, by)?,
        Format::Csv(table) => csv::write(out, selection, &totals, table.as_deref(), by)?,
    }
    out.flush()?;
    Ok(totals.gaps)
}

/// Writes the one screen of `gpuinst profile`, and returns what is missing from the results: the wall time, the share
/// of it in which the GPU was busy, and a ranked table. Without `by`, that is the top kernels, and then the top
/// operators if there are NVTX ranges. It has no launch summary, which the run itself prints.
pub fn write_profile(out: &mut impl Write, selection: &Selection, by: Option<By>) -> Result<Vec<Gap>, Error> {
    if let Some(by) = by.filter(|by| !by.is_ranked()) {
        return write(out, selection, &Format::Text, by);
    }
    let totals = selection.totals(by.unwrap_or(By::Op), |_, _, _, _| ())?;
    text::profile(out, selection, &totals, by)?;
    out.flush()?;
    Ok(totals.gaps)
}
