//! `gpuinst replay`, as far as it gets without a GPU.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use gpuinst_results::dump::{Manifest, Writer};

use crate::bad_input::check;
use crate::support::{Desk, GPUINST, Outcome};

#[test]
fn what_is_no_dump_or_not_just_one_is_named() {
    let desk = Desk::new();
    desk.write("results/node-41/results.jsonl", "{}");
    desk.write("none/results.jsonl", "{}");
    for name in ["results/node-41/launch-0.dump", "results/node-41/launch-7.dump"] {
        Writer::create(&desk.path(name), &Manifest::default(), b"code", &mut |_, _| Ok(())).unwrap();
    }
    let whole = fs::read(desk.path("results/node-41/launch-0.dump")).unwrap();
    desk.write("cut.dump", &whole[..whole.len() / 2]);
    desk.write("newer.dump", b"gpuinstdump\0\x09\0\0\0");
    let table = "
        replay missing => cannot read missing
        replay none => none holds no dump; `gpuinst run kernel_dump` stores one
        replay results => results holds 2 dumps; name one, such as results/node-41/launch-0.dump
        replay none/results.jsonl => is not a gpuinst dump
        replay cut.dump => cut.dump is damaged: it is cut short
        replay newer.dump => format version 9, which needs a newer gpuinst
        replay results/node-41/launch-7.dump --set per=warp => so they need --tool
        replay results/node-41/launch-7.dump --tool memchek => no tool named";
    check(&desk, table, "");
}

#[test]
fn a_folder_that_may_not_be_read_is_not_called_empty() {
    const NOBODY: u32 = 65534;
    let desk = Desk::new();
    desk.write("results/node-41/launch-0.dump", "");
    let permit = |name, mode| fs::set_permissions(desk.path(name), Permissions::from_mode(mode)).unwrap();
    // Root may read anything, and another user may not reach the build.
    xtask::output(Command::new("cp").arg(GPUINST).arg(desk.path("gpuinst"))).unwrap();
    ["", "gpuinst", "results"].into_iter().for_each(|name| permit(name, 0o755));
    permit("results/node-41", 0);
    for words in ["replay results", "replay results/node-41", "report results", "export results --format csv"]
    {
        let mut command = Command::new(desk.path("gpuinst"));
        if fs::metadata(desk.path("")).unwrap().uid() == 0 {
            command.uid(NOBODY);
        }
        Outcome::of(command.args(words.split(' ')).current_dir(desk.path("")))
            .ends_with_one_line(2, "cannot read results/node-41");
    }
    permit("results/node-41", 0o755);
}
