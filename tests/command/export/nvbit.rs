//! NVBit's lines.

use gpuinst_results::trace::{AccessKind, Site, Space, Values};

use crate::support::{Desk, Outcome};
use crate::traces::{Tracer, access, event, kernel, register, sample, strided};

/// The line of one register, which is 0 after the `first` lanes.
fn line(index: u32, first: &[&str]) -> String {
    let item = |lane| format!("Reg{index}_T{lane}: 0x{} ", first.get(lane).unwrap_or(&"00000000"));
    format!("* {}\n", (0..32).map(item).collect::<String>())
}

#[test]
fn launches_and_accesses() {
    let zeros = |count| "0x0000000000000000 ".repeat(count);
    let context = "MEMTRACE: CTX 0x0000000000000002";
    let shape = "grid size 4,3,2 - block size 64,2,1 - nregs 16 - shmem 1024 - cuda stream id 7";
    let expected = format!(
        "{context} - LAUNCH - Kernel pc 0x0000000000000000 - Kernel name scale(float*, int) - grid launch id 3 - {shape}
{context} - LAUNCH - Kernel pc 0x0000000000000001 - Kernel name fill(int*) - grid launch id 5 - {shape}
{context} - grid_launch_id 3 - CTA 3,2,1 - warp 3 - LDG.E - 0xffffffffffffff00 0x0000000000000000 0xffffffffffffff08 {}
{context} - grid_launch_id 5 - CTA 0,0,0 - warp 0 - STG.E - {}0x00007f0000000010 \n\
{context} - grid_launch_id 3 - CTA 2,1,0 - warp 1 - ST.E.64 - 0x0000000000000000 0x00000000000000f8 0x0000000000000110 {}
CTA 0,0,0 - warp 2 - @P0 IADD3 R4, R4, 0x1, RZ ;:\n{}\n",
        zeros(29),
        zeros(31),
        zeros(29),
        line(0, &["00000000", "deadbeef"])
    );
    let left_out = "NVBit has no line for them: 1 entry to a block, 1 side of a bulk copy, 1 upload\n";
    let printed =
        Outcome::of(&mut sample().gpuinst("export results --format nvbit")).ends_with_one_line(0, left_out);
    assert_eq!(printed, expected);
}

#[test]
fn the_registers_of_an_instruction_are_grouped_though_warps_interleave() {
    let desk = Desk::new();
    let add = |name, is_after| Site::new(0x10, "FADD", register(name, is_after, Some("FADD R1, R2, UR4 ;")));
    let sites = vec![
        add("R1", false),
        add("UR4", false),
        add("R2", false),
        Site::new(0x10, "FADD", register("R1", true, None)),
    ];
    let mut tracer = Tracer::new(&desk, "node-41", &[kernel(0, "add()", "_Z3addv", sites)]);
    let read = |warp, site, value| event(1, warp, site, 1, strided(value, 0));
    tracer.start(0, 0);
    tracer.events(0, [read(0, 0, 0xa1), read(1, 0, 0xb1), read(1, 1, 4), read(0, 1, 4), read(1, 2, 0xb2)]);
    // Warp 1 then visits twice, and its second register is missing each time.
    tracer.events(0, [read(0, 2, 0xa2), read(0, 3, 0xa3), read(1, 0, 0xc1), read(1, 0, 0xd1)]);
    tracer.end(0, 9);
    tracer.close();

    let expected = [
        format!(
            "CTA 1,0,0 - warp 1 - FADD R1, R2, UR4 ;:\n{}{}\n",
            line(0, &["000000b1"]),
            line(1, &["000000b2"])
        ),
        format!(
            "CTA 1,0,0 - warp 0 - FADD R1, R2, UR4 ;:\n{}{}\n",
            line(0, &["000000a1"]),
            line(1, &["000000a2"])
        ),
        format!("CTA 1,0,0 - warp 0 - FADD:\n{}\n", line(0, &["000000a3"])),
        format!("CTA 1,0,0 - warp 1 - FADD R1, R2, UR4 ;:\n{}\n", line(0, &["000000c1"])),
        format!("CTA 1,0,0 - warp 1 - FADD R1, R2, UR4 ;:\n{}\n", line(0, &["000000d1"])),
    ];
    let Outcome { out, err, .. } = Outcome::of(&mut desk.gpuinst("export results --format nvbit"));
    assert_eq!(out, expected.concat());
    assert!(
        err.contains(": 2 uniform registers or predicates\n") && err.contains("2 groups lack some"),
        "{err}"
    );
}

#[test]
fn constant_memory_and_a_second_process_get_warnings() {
    let desk = Desk::new();
    for process in ["node-41", "node-42"] {
        let load = Site::new(0, "LDC", access(Space::Constant, AccessKind::Load, 4));
        let mut tracer = Tracer::new(&desk, process, &[kernel(0, "f()", "_Z1fv", vec![load])]);
        tracer.start(0, 0);
        tracer.events(0, [event(0, 0, 0, 1, Values::Each(&[0x210]))]);
        tracer.end(0, 1);
        tracer.close();
    }
    let Outcome { out, err, .. } = Outcome::of(&mut desk.gpuinst("export results --format nvbit"));
    assert_eq!(out.lines().map(|line| line.contains(" - LAUNCH - ")).collect::<Vec<_>>(), [true, true]);
    assert!(err.contains(": 2 accesses to constant memory\n") && err.contains("2 processes follow"), "{err}");
}
