//! `gpuinst report`.

use std::convert::Infallible;
use std::fs;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use gpuinst_core::launcher::Pattern;
use gpuinst_results::Process;
use gpuinst_results::report::{self, Gap, Inputs, Measure, Selection};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder that was given to --out, or one process's folder in it. There may be several
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Write one self-contained web page
    #[arg(long, conflicts_with_all = ["format", "by", "table", "depth", "kernel", "sort", "top"])]
    html: bool,
    /// With --html: the file to write [default: report.html in the first DIR]
    #[arg(long, value_name = "FILE", requires = "html")]
    to: Option<PathBuf>,
    /// With --html: a folder in which to look for source files that have moved since they were compiled
    #[arg(long, value_name = "FOLDER", requires = "html")]
    source: Vec<PathBuf>,
    /// The output format
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Give one entry for each kernel, kernel of a rank, operator, line of the program, path of NVTX ranges, or launch
    #[arg(long, value_enum, default_value_t = By::Kernel)]
    by: By,
    #[command(flatten)]
    filter: Filter,
    /// The column to rank by, such as time, launches, instructions, spills, sectors or conflicts
    #[arg(long, value_name = "COLUMN")]
    sort: Option<Measure>,
    /// How many rows of the ranked table to give [default: 20 as text, otherwise all]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// With --by range or --by op: group by the N outermost ranges alone
    #[arg(long, value_name = "N")]
    depth: Option<NonZeroUsize>,
    /// For CSV: which table, if the tool reports several. `ranking` is the ranked table
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
}

/// The launches that `report` and `diff` cover.
#[derive(clap::Args)]
pub struct Filter {
    /// Only launches in an NVTX range that matches. Nested ranges also match as "outer > inner"
    #[arg(long, value_name = "REGEX")]
    range: Option<Pattern>,
    /// Only kernels whose full, mangled or short name matches
    #[arg(long, value_name = "REGEX", value_parser = with_text)]
    kernel: Option<(String, Pattern)>,
}

fn with_text(text: &str) -> Result<(String, Pattern), Infallible> {
    Ok((text.into(), text.into()))
}

impl Filter {
    pub fn select<'a>(&'a self, processes: &'a [Process]) -> Selection<'a> {
        let all = Selection::new(processes);
        let all = self.range.iter().fold(all, |all, pattern| all.within(|range| pattern.is_match(range)));
        self.kernel.iter().fold(all, |all, (text, it)| all.of_kernels(text.clone(), |name| it.is_match(name)))
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum By {
    Kernel,
    Rank,
    Op,
    Line,
    Range,
    Launch,
}

impl From<By> for report::By {
    fn from(by: By) -> Self {
        match by {
            By::Kernel => Self::Kernel,
            By::Rank => Self::Rank,
            By::Op => Self::Op,
            By::Line => Self::Line,
            By::Range => Self::Range,
            By::Launch => Self::Launch,
        }
    }
}

pub fn report(out: &mut impl Write, arguments: &Arguments) -> Result<()> {
    ensure!(arguments.table.is_none() || arguments.format == Format::Csv, "--table goes with --format csv");
    let (by, &Arguments { sort, top, depth, .. }) = (report::By::from(arguments.by), arguments);
    ensure!(
        depth.is_none() || matches!(arguments.by, By::Range | By::Op),
        "--depth goes with --by range or --by op"
    );
    ensure!(
        sort.is_none() && top.is_none() || by.is_ranked(),
        "--sort and --top go with --by kernel, rank, op or line"
    );
    let format = match arguments.format {
        Format::Text => report::Format::Text,
        Format::Json => report::Format::Json,
        Format::Csv => report::Format::Csv(arguments.table.clone()),
    };
    let inputs = Inputs::open(&arguments.folders)?;
    inputs.passed_over.iter().for_each(|cause| crate::say(&format!("left out: {cause}")));
    let selection =
        arguments.filter.select(&inputs.processes).to_depth(depth.map_or(usize::MAX, usize::from));
    let selection = selection.ranked(sort, top.map(usize::from));
    let gaps = match arguments.html {
        true => page(out, &selection, &inputs.first, arguments)?,
        false => report::write(out, &selection, &format, by)?,
    };
    gaps.iter().for_each(|gap| crate::say(&gap.to_string()));
    Ok(())
}

/// Writes the page, and prints its path. `first` is the first place with results.
fn page(
    out: &mut impl Write,
    selection: &Selection,
    first: &Path,
    arguments: &Arguments,
) -> Result<Vec<Gap>> {
    for folder in &arguments.source {
        ensure!(folder.is_dir(), "--source names {}, which is no folder", folder.display());
    }
    let beside = if first.is_dir() { first.join("report.html") } else { first.with_file_name("report.html") };
    let to = arguments.to.as_ref().unwrap_or(&beside);
    ensure!(
        !to.is_file() || report::is_page(to),
        "{} exists and is no report; name another file with --to",
        to.display()
    );
    // Results that cannot be read must leave an earlier page as it is.
    let mut html = Vec::new();
    let gaps = report::write_html(&mut html, selection, &arguments.source)?;
    fs::write(to, html).with_context(|| format!("cannot write to {}", to.display()))?;
    if to.is_file() {
        writeln!(out, "{}", to.display())?;
    }
    Ok(gaps)
}
