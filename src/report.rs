//! `gpuinst report`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use gpuinst_results::report;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder that was given to --out, or one process's folder in it
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Sum the launches of each kernel, do so for each of a job's ranks, or list every launch
    #[arg(long, value_enum, default_value_t = By::Kernel)]
    by: By,
    /// For CSV: which table, if the tool reports several
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Csv,
}

#[derive(Clone, Copy, ValueEnum)]
enum By {
    Kernel,
    Rank,
    Launch,
}

pub fn report(out: &mut impl Write, arguments: &Arguments) -> Result<()> {
    ensure!(arguments.table.is_none() || arguments.format == Format::Csv, "--table goes with --format csv");
    let format = match arguments.format {
        Format::Text => report::Format::Text,
        Format::Json => report::Format::Json,
        Format::Csv => report::Format::Csv(arguments.table.clone()),
    };
    let by = match arguments.by {
        By::Kernel => report::By::Kernel,
        By::Rank => report::By::Rank,
        By::Launch => report::By::Launch,
    };
    for process in report::write(out, &gpuinst_results::open(&arguments.folder)?, &format, by)? {
        crate::say(&format!(
            "the results of {process} stop short: the process was killed, or is still running"
        ));
    }
    Ok(())
}
