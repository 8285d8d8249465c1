//! `gpuinst export --format accelsim`. The tests of `gpuinst-results` check the lines themselves.

use std::fs;

use gpuinst_results::record;
use gpuinst_results::trace::{Operands, Site, Subject, Upload, Values};

use super::names;
use crate::support::{Desk, Outcome};
use crate::traces::{Tracer, event, kernel, sample};

#[test]
fn each_process_gets_a_list_of_its_selected_launches() {
    let desk = Desk::new();
    let exit = Site::new(0x20, "EXIT", Subject::Instruction(Operands::default()));
    for (process, mask) in [("node-41", 0x41), ("node-42", 0x42)] {
        let mut tracer = Tracer::new(&desk, process, &[kernel(0, "k()", "_Z1kv", vec![exit.clone()])]);
        for launch in 0..3 {
            tracer.start(launch, 0);
            tracer.writer.upload(&record!(Upload { address: 0x1000, bytes: launch }));
            tracer.events(launch, [event(0, 0, 0, mask << (8 * launch), Values::None)]);
            tracer.end(launch, 1);
        }
        tracer.close();
    }
    let Outcome { status, err, .. } =
        Outcome::of(&mut desk.gpuinst("export results --format accelsim --to out --launches 0,2"));
    assert!(status.success(), "{err}");
    assert!(
        err.contains("gpuinst: node-42: kernel-1.traceg and 1 more: not every warp of the grid was traced\n")
    );
    for (process, line) in [("node-41", "\n0020 00410000 0 EXIT "), ("node-42", "\n0020 00420000 0 EXIT ")] {
        let text = |name| fs::read_to_string(desk.path(&format!("out/{process}/{name}"))).unwrap();
        assert_eq!(
            names(&desk, &format!("out/{process}")),
            ["kernel-1.traceg", "kernel-2.traceg", "kernelslist.g"]
        );
        let upload = "MemcpyHtoD,0x0000000000001000";
        let list = format!("kernel-1.traceg\n{upload},0\n{upload},1\nkernel-2.traceg\n{upload},2\n");
        assert_eq!(text("kernelslist.g"), list);
        assert!(text("kernel-2.traceg").contains(line));
    }
}

#[test]
fn it_needs_a_folder_and_a_trace_of_every_instruction() {
    let desk = sample();
    Outcome::of(&mut desk.gpuinst("export results --format accelsim"))
        .ends_with_one_line(2, "name it with --to");
    Outcome::of(&mut desk.gpuinst("export results --format accelsim --to out"))
        .ends_with_one_line(2, "needs a trace of the tool accelsim_trace");
    assert_eq!(names(&desk, ""), ["results"]);
}
