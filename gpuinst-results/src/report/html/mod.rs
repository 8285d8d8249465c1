//! The report as one web page. The results go into it as JSON, from which the scripts in `page` draw it.

mod launches;
mod program;
mod sources;
mod timeline;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use self::launches::Launches;
use self::program::Program;
use super::{By, Selection, opcodes, ranks};
use crate::Error;

/// What every page starts with, so that a report can be told from other files.
pub const HTML_START: &str = "<!doctype html>\n<!-- gpuinst report -->\n";

const SCRIPTS: [&str; 9] = [
    include_str!("page/dom.js"),
    include_str!("page/tables.js"),
    include_str!("page/overview.js"),
    include_str!("page/launches.js"),
    include_str!("page/findings.js"),
    include_str!("page/listing.js"),
    include_str!("page/times.js"),
    include_str!("page/kernel.js"),
    include_str!("page/main.js"),
];

#[derive(Serialize)]
struct Page<'a> {
    units: Vec<&'static str>,
    cut_short: &'a [String],
    programs: Vec<Program<'a>>,
    sources: BTreeMap<&'a str, sources::Excerpt>,
}

/// Writes one page that needs no other file, and returns the names of the processes that stop short.
///
/// It holds the lines around those that the results name, from source files that are looked for in
/// `source_folders` and then where they were compiled.
pub fn write_html(
    out: &mut impl Write,
    selection: &Selection,
    source_folders: &[PathBuf],
) -> Result<Vec<String>, Error> {
    let mut launches = BTreeMap::<_, Launches>::new();
    let (totals, cut_short) = selection.totals(By::Rank, |process, launch| {
        launches.entry(process).or_default().add(launch, selection.ranges(launch.caller));
    })?;
    totals.iter().for_each(|process| launches.entry(process.sources[0]).or_default().close(process));
    let totals = ranks::merge(totals)?;
    let page = Page {
        units: opcodes::UNITS.map(|unit| unit.0).into(),
        cut_short: &cut_short,
        programs: program::all(&totals, &launches),
        sources: sources::named_in(&totals, source_folders),
    };
    // Outside its strings JSON has no `<`, and without one nothing can end the element early.
    let data = serde_json::to_string(&page).map_err(io::Error::from)?.replace('<', "\\u003c");
    writeln!(
        out,
        "{HTML_START}{}<style>\n{}</style>",
        include_str!("page/head.html"),
        include_str!("page/style.css")
    )?;
    writeln!(out, "<body><noscript>This report needs JavaScript.</noscript>")?;
    writeln!(out, "<script id=\"data\" type=\"application/json\">{data}</script>")?;
    writeln!(out, "<script>\n\"use strict\";\n{}</script>", SCRIPTS.join("\n"))?;
    out.flush()?;
    Ok(cut_short)
}
