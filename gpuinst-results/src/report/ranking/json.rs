//! A ranked table as an entry of `programs` in the JSON report.

use serde::{Serialize, Serializer};

use super::rows::Row;
use super::{Ranking, Times};
use crate::report::measure::{Figures, Measure};
use crate::report::rating::Rating;

/// Figures as the fields of a JSON object. One that a row lacks is `null`.
struct Values<'a> {
    figures: &'a Figures,
    /// What this has stored are the fields.
    columns: &'a Figures,
}

impl Serialize for Values<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.columns.stored().map(|measure| (measure, self.figures.get(measure))))
    }
}

#[derive(Serialize)]
struct Run<'a> {
    tool: &'a str,
    process: &'a str,
}

#[derive(Serialize)]
struct ShownRow<'a> {
    #[serde(flatten)]
    row: &'a Row<'a>,
    #[serde(flatten)]
    values: Values<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flops_per_second: Option<u64>,
    #[serde(flatten)]
    rating: Option<&'a Rating>,
}

#[derive(Serialize)]
struct Shown<'a> {
    command: &'a [String],
    runs: Vec<Run<'a>>,
    #[serde(flatten)]
    times: Option<Times<'a>>,
    columns: Vec<Measure>,
    sorted_by: Measure,
    total: Values<'a>,
    notes: &'a [String],
    rows: Vec<ShownRow<'a>>,
}

impl Ranking<'_> {
    /// With its first `top` rows.
    pub fn shown(&self, top: Option<usize>) -> impl Serialize {
        let runs = self.runs.iter().map(|run| Run { tool: &run.header.tool, process: &run.name }).collect();
        let (command, columns, notes) = (&self.runs[0].header.command, self.columns(), &self.notes);
        let values = |figures| Values { figures, columns: &self.total };
        let rows = self
            .top(top)
            .iter()
            .map(|row| ShownRow {
                row,
                values: values(&row.figures),
                flops_per_second: self.flop_rate(row),
                rating: self.rating().and(Some(&row.rating)),
            })
            .collect();
        let (times, sorted_by, total) = (self.times(), self.sorted_by, values(&self.total));
        Shown { command, runs, times, columns, sorted_by, total, notes, rows }
    }
}
