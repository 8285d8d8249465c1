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

mod checked;
mod csv;
mod diff;
mod gap;
mod html;
mod idle;
mod inputs;
mod json;
mod names;
mod nests;
mod opcodes;
mod ordered;
mod packed;
mod ranges;
mod ranks;
mod selection;
mod sums;
mod text;
mod totals;

use std::io::Write;

pub use self::csv::without_formula;
pub use self::diff::Diff;
pub use self::gap::Gap;
pub use self::html::write_html;
pub use self::inputs::{Inputs, is_page};
pub use self::names::{short_name, short_names};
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
    let totals = selection.totals(by, |_, _, _| ())?;
    match format {
        Format::Text => text::write(out, selection, &totals, by)?,
        Format::Json => json::write(out, selection, &totals, by)?,
        Format::Csv(table) => csv::write(out, selection, &totals, table.as_deref(), by)?,
    }
    out.flush()?;
    Ok(totals.gaps)
}
