//! `gpuinst replay`, as far as it gets without a GPU.

use gpuinst_results::dump::{Manifest, Writer};

use crate::bad_input::check;
use crate::support::Desk;

#[test]
fn what_is_no_dump_or_not_just_one_is_named() {
    let desk = Desk::new();
    desk.write("results/node-41/results.jsonl", "{}");
    desk.write("none/results.jsonl", "{}");
    for name in ["results/node-41/launch-0.dump", "results/node-41/launch-7.dump"] {
        Writer::create(&desk.path(name), &Manifest::default(), b"code", &mut |_, _| Ok(())).unwrap();
    }
    let whole = std::fs::read(desk.path("results/node-41/launch-0.dump")).unwrap();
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
