//! The `gpuinst` command.

mod attach;
mod completions;
mod diff;
mod doctor;
mod export;
mod inspect;
mod messages;
mod new;
#[allow(unsafe_code)]
mod os;
mod replay;
mod report;
mod run;
mod selftest;
mod tools;

use std::any::TypeId;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};
use gpuinst_os::expand_home;

use self::messages::{fail, is_closed_pipe, say};

/// The exit status for bad input, as for a bad command line.
const BAD_INPUT: u8 = 2;

/// Binary instrumentation for NVIDIA GPUs.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program, and show which kernels and operators take the GPU's time
    Profile(Box<run::profile::Arguments>),
    /// Run a program under a tool
    Run(Box<run::Arguments>),
    /// Check that a tool changes no result: run each launch with and without it, and compare the memory
    #[command(after_help = "The exit status is 1 if a launch differs, and otherwise the program's.")]
    Verify(Box<run::Arguments>),
    /// Run a launch that kernel_dump has stored, and compare its output
    Replay(Box<replay::Arguments>),
    /// Switch on the tool of a program that was started with --dormant
    Attach(attach::Arguments),
    /// Switch off the tool that `attach` switched on
    Detach(attach::Target),
    /// List the stock tools and their options
    Tools(tools::Arguments),
    /// Show results that were stored with --out
    Report(report::Arguments),
    /// Compare the times and counts of two runs
    Diff(diff::Arguments),
    /// Convert a stored trace to Parquet, CSV, JSON Lines or NVBit's lines, or a profile for Perfetto
    Export(export::Arguments),
    /// List the kernels in a file, or show one's code
    Inspect(inspect::Arguments),
    /// Check the driver, the GPU and the NVIDIA software that gpuinst uses
    Doctor,
    /// Test each kind of added code on the GPUs
    #[command(after_help = "The exit status is 1 if a part fails.")]
    Selftest(selftest::Arguments),
    /// Make a crate for a tool of your own
    New(new::Arguments),
    /// Print a shell completion script
    Completions(completions::Arguments),
}

fn main() -> ExitCode {
    let cli = match parse() {
        Ok(cli) => cli,
        Err(error)
            if error.use_stderr() && error.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            return fail(&(one_line(&error) + run::hint(&error)), BAD_INPUT);
        }
        Err(help) => help.exit(),
    };
    let out = &mut io::BufWriter::new(io::stdout().lock());
    let outcome = match cli.command {
        Command::Profile(arguments) => run::profile::profile(*arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Verify(arguments) => run::verify(*arguments),
        Command::Replay(arguments) => replay::replay(out, &arguments),
        Command::Attach(arguments) => attach::attach(out, &arguments).map(|()| ExitCode::SUCCESS),
        Command::Detach(target) => attach::detach(out, &target).map(|()| ExitCode::SUCCESS),
        Command::Tools(arguments) => tools::list(out, &arguments).map(|()| ExitCode::SUCCESS),
        Command::Report(arguments) => report::report(out, &arguments).map(|()| ExitCode::SUCCESS),
        Command::Diff(arguments) => diff::diff(&arguments),
        Command::Export(arguments) => export::export(out, &arguments).map(|()| ExitCode::SUCCESS),
        Command::Inspect(arguments) => inspect::inspect(out, &arguments).map(|()| ExitCode::SUCCESS),
        Command::Doctor => doctor::examine(out),
        Command::Selftest(arguments) => selftest::selftest(out, &arguments),
        Command::New(arguments) => new::create(out, &arguments).map(|()| ExitCode::SUCCESS),
        Command::Completions(arguments) => {
            completions::print(out, &arguments, Cli::command()).map(|()| ExitCode::SUCCESS)
        }
    };
    let flushed = out.flush();
    match outcome.and_then(|code| Ok(flushed.map(|()| code)?)) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => fail(&format!("{error:#}"), BAD_INPUT),
    }
}

/// In every command, a choice may be in any case and a path may start with `~`.
fn parse() -> Result<Cli, clap::Error> {
    let lenient = |argument: Arg| match argument.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
        true => argument.value_parser(PathBufValueParser::new().try_map(|path| expand_home(&path))),
        false if argument.get_action().takes_values() => argument.ignore_case(true),
        false => argument,
    };
    let command = Cli::command().mut_subcommands(|subcommand| subcommand.mut_args(lenient));
    Cli::from_arg_matches(&command.try_get_matches()?)
}

/// The cause and any hint from clap's message, without the usage that follows them.
fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text
        .lines()
        .map(str::trim)
        .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let words: Vec<&str> =
        lines.filter(|line| !line.is_empty() && !line.starts_with("tip: to pass")).collect();
    words.join(" ").replacen("error: ", "", 1).replace(" tip: ", "; ")
}
