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
    let mut command = command.mut_subcommands(|subcommand| subcommand.mut_args(with_choices));
    // clap panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "gpuinst", &mut script);
    if arguments.shell == Shell::Fish {
        writeln!(script, "{}", tools_for_fish(&command))?;
    }
    Ok(out.write_all(&script)?)
}

/// Tells clap the values that it does not check itself: the stock tools, and those of a `<warps|threads>`.
fn with_choices(argument: Arg) -> Arg {
    let choices: Vec<String> = match argument.get_value_names() {
        _ if argument.get_id() == "tool" => STOCK.iter().map(ToString::to_string).collect(),
        Some([name]) if name.contains('|') => name.split('|').map(String::from).collect(),
        _ => return argument,
    };
    argument.value_parser(PossibleValuesParser::new(choices))
}

/// clap's script for fish leaves out positional arguments.
fn tools_for_fish(command: &Command) -> String {
    let takes_tool = |subcommand: &&Command| subcommand.get_positionals().any(|it| it.get_id() == "tool");
    let names: Vec<&str> = command.get_subcommands().filter(takes_tool).map(Command::get_name).collect();
    let (names, tools) = (names.join(" "), STOCK.join(" "));
    let when = format!("__fish_seen_subcommand_from {names}; and not __fish_seen_subcommand_from {tools}");
    format!("complete -c gpuinst -n '{when}' -a '{tools}'")
}
