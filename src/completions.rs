//! `gpuinst completions`: a script by which a shell completes commands, options and the tools' names.

use std::io::Write;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, Command};
use clap_complete::Shell;

use crate::tools::STOCK;

#[derive(clap::Args)]
#[command(after_help = "For bash, add this to ~/.bashrc: source <(gpuinst completions bash)")]
pub struct Arguments {
    /// The shell
    shell: Shell,
}

pub fn print(out: &mut impl Write, arguments: &Arguments, command: Command) -> Result<()> {
    // The parser itself takes paths and lists too.
    let with_names = |argument: Arg| match argument.get_id() == "tool" {
        true => argument.value_parser(PossibleValuesParser::new(STOCK)),
        false => argument,
    };
    let mut command = command.mut_subcommands(|subcommand| subcommand.mut_args(with_names));
    // clap panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "gpuinst", &mut script);
    Ok(out.write_all(&script)?)
}
