//! `gpuinst new`, `completions`, `tools --path`, and colour. `cargo xtask installs` builds the new crate.

use std::fs;
use std::process::Command;

use crate::support::{Desk, GPUINST, Outcome, library};

#[test]
fn new_makes_a_crate_that_cargo_resolves_even_within_another_workspace() {
    let desk = Desk::new();
    desk.write("Cargo.toml", "[workspace]\n");
    assert!(desk.printed("new my-tool/").contains("gpuinst run target/release/libmy_tool.so -- "));
    let mut cargo = Command::new(env!("CARGO"));
    let tree = xtask::output(cargo.args(["tree", "--offline"]).current_dir(desk.path("my-tool"))).unwrap();
    let ours: Vec<&str> = tree.lines().filter(|line| line.contains("gpuinst-")).collect();
    let copies = desk.path("my-tool/gpuinst");
    assert!(tree.starts_with("my_tool v0.1.0") && ours.len() >= 6, "{tree}");
    assert!(ours.iter().all(|line| line.contains(copies.to_str().unwrap())), "{tree}");
}

#[test]
fn new_refuses_what_exists_and_bad_names_and_leaves_all_as_it_was() {
    let desk = Desk::new();
    desk.write("taken/notes", "mine");
    std::os::unix::fs::symlink("nowhere", desk.path("link")).unwrap();
    for (name, cause) in [
        ("taken", "taken exists already"),
        ("taken/notes", "taken/notes exists already"),
        ("link", "link exists already"),
        ("missing/tool", "cannot make missing/tool: No such file"),
        ("2fast", "starts with a letter"),
        ("My.Tool", "a-z, 0-9"),
        (".", "cannot be named \".\""),
        ("loop", "Rust reserves"),
        ("opcode-hist", "a stock tool has that name"),
        ("gpuinst-core", "gpuinst's own crates"),
    ] {
        Outcome::of(&mut desk.gpuinst(&format!("new {name}"))).ends_with_one_line(2, cause);
    }
    assert_eq!(["", "taken"].map(|folder| fs::read_dir(desk.path(folder)).unwrap().count()), [2, 1]);
    assert_eq!(fs::read_to_string(desk.path("taken/notes")).unwrap(), "mine");
}

#[test]
fn tools_gives_the_path_of_a_tool_and_of_nothing_else() {
    let desk = Desk::new();
    assert_eq!(desk.printed("tools --path bb_count"), format!("{}\n", library("bb_count").display()));
    desk.write("notes.txt", "");
    for (words, cause) in
        [("", "<TOOL>"), ("nothing", "no tool named"), ("notes.txt", "cannot load the tool")]
    {
        let printed =
            Outcome::of(&mut desk.gpuinst(&format!("tools --path {words}"))).ends_with_one_line(2, cause);
        assert_eq!(printed, "");
    }
}

#[test]
fn bash_completes_commands_options_and_tools() {
    let desk = Desk::new();
    desk.write("script", desk.printed("completions bash"));
    let completed = |line: &str| {
        let ask = "source ./script; COMP_WORDS=(gpuinst \"$@\"); COMP_CWORD=$#
            _gpuinst gpuinst \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\"; echo \"${COMPREPLY[*]}\"";
        let mut bash = Command::new("bash");
        Outcome::of(bash.args(["-c", ask, "bash"]).args(line.split(' ')).current_dir(desk.path("")))
            .quiet_success()
    };
    assert_eq!(completed("doc"), "doctor\n");
    assert_eq!(completed("run bb_"), "bb_count bb_trace\n");
    assert_eq!(completed("run memcheck --ski"), "--skip-kernel\n");
    assert_eq!(completed("inspect app --tool nan"), "nan_check\n");
    assert_eq!(completed("run memcheck --engine n"), "native nvbit\n");
    assert_eq!(completed("inspect app --count t"), "threads\n");
    assert!(desk.printed("completions zsh").starts_with("#compdef gpuinst"));
    let fish = desk.printed("completions fish");
    let is_for_tools = |line: &str| line.contains(" run verify tools; ") && line.contains("-a 'opcode_hist ");
    assert!(fish.lines().any(is_for_tools), "{fish}");
    Outcome::of(&mut desk.gpuinst("completions csh")).ends_with_one_line(2, "bash");
}

#[test]
fn only_a_terminal_gets_colour() {
    for word in ["--help", "doctor"] {
        let has_colour = |command: &mut Command, no_colour| {
            command.arg(word).env("TERM", "xterm").env("NO_COLOR", no_colour);
            Outcome::of(command.env_remove("CLICOLOR").env_remove("CLICOLOR_FORCE")).out.contains("\x1b[")
        };
        let on_terminal = |no_colour| {
            let script = "import pty, sys; pty.spawn(sys.argv[1:])";
            has_colour(Command::new("python3").args(["-c", script, GPUINST]), no_colour)
        };
        let seen = [on_terminal(""), on_terminal("1"), has_colour(&mut Command::new(GPUINST), "")];
        assert_eq!(seen, [true, false, false], "{word}");
    }
}
