//! Whole kernels from text.

use gpuinst_sass::{Counters, Counting, Cubin, Instruction, Kernel, Outside, SourceLines, Strategy, Unit};
use xtask::nvdisasm::Section;

use crate::support::{CORPUS, text_of};

fn module(name: &str) -> (Vec<u8>, &'static [Section]) {
    let (path, sections) = CORPUS.iter().find(|(path, _)| path.file_stem().unwrap() == name).expect(name);
    (std::fs::read(path).unwrap(), sections)
}

#[test]
fn the_corpus_has_the_same_structure_from_text() {
    let counting = Counting { unit: Unit::Threads, exclude_predicated_off: true };
    for (path, sections) in CORPUS.iter() {
        let bytes = std::fs::read(path).unwrap();
        let cubin = Cubin::parse(&bytes).unwrap();
        let describe = |kernel: &Kernel| {
            let lines = SourceLines::read(&cubin, kernel).unwrap();
            let fields = |i: &Instruction| {
                let flow = (i.control(), i.conditions(), i.falls_through(), i.target());
                (i.id(), i.offset(), i.bits(), i.opcode(), i.reads(), i.writes(), flow, lines.of(i).cloned())
            };
            let counters = Counters::new(kernel, (0..kernel.instructions().len()).map(|id| (id, counting)));
            (Vec::from_iter(kernel.instructions().iter().map(fields)), counters.served(counting).to_vec())
        };
        for name in cubin.kernel_names() {
            let binary = Kernel::decode(&cubin, name).unwrap();
            let text = Kernel::from_text(&cubin, name, &mut text_of(sections)).expect(name);
            assert_eq!((text.info(), text.routines()), (binary.info(), binary.routines()), "{name}");
            assert_eq!((text.outside(), text.constants()), (binary.outside(), binary.constants()), "{name}");
            assert_eq!(text.blocks(), binary.blocks(), "{name}");
            assert!(describe(&text) == describe(&binary), "the instructions of {name} differ");
        }
    }
}

#[test]
fn a_kernel_from_text_keeps_it_and_is_not_rewritten() {
    let (bytes, sections) = module("control");
    let cubin = Cubin::parse(&bytes).unwrap();
    let kernel = Kernel::from_text(&cubin, "collatz", &mut text_of(sections)).unwrap();
    let lines = text_of(sections)("collatz").unwrap();
    assert!(kernel.instructions().iter().zip(&lines).all(|(ours, (_, text))| ours.text() == Some(text)));
    assert_eq!(Kernel::decode(&cubin, "collatz").unwrap().instructions()[0].text(), None);

    let counters = Counters::new(&kernel, []);
    let refusal = gpuinst_sass::rewrite(&cubin, &kernel, &counters, Strategy::default(), &mut |_| None).err();
    assert!(refusal.unwrap().to_string().contains("was read from text"));
}

#[test]
fn a_jump_that_cannot_be_followed_makes_each_instruction_a_block() {
    let (bytes, _) = module("control");
    let cubin = Cubin::parse(&bytes).unwrap();
    let blocks = |second: &str| {
        let lines = ["MOV R0, RZ", second, "MOV R1, RZ", "MOV R2, RZ", "EXIT"].map(String::from);
        let mut text_of = |_: &str| Some((0..).step_by(16).zip(lines.clone()).collect());
        Kernel::from_text(&cubin, "collatz", &mut text_of).expect(second).blocks().len()
    };
    for jump in ["BRX R2 -0x20", "JMX R2", "JMP 0x7f00", "@P0 BRA `(.L_x_3)", "BRA 0x1000", "BRA 0x28"] {
        assert_eq!(blocks(jump), 5, "{jump}");
    }
    for ends_block in ["@P0 KILL", "CALL.REL.NOINC R2 0x0", "CALL.ABS.NOINC 0x7f00", "NEWOP.X R2, R4"] {
        assert_eq!(blocks(ends_block), 2, "{ends_block}");
    }
    assert_eq!(blocks("LEPC R2"), 1);
}

#[test]
fn missing_text_leaves_a_callee_out_and_refuses_a_kernel() {
    let (bytes, sections) = module("control_linked");
    let cubin = Cubin::parse(&bytes).unwrap();
    let calls = |name: &&str| {
        let kernel = Kernel::decode(&cubin, name).unwrap();
        kernel.outside() == Outside::Nothing
            && kernel.routines().iter().any(|r| r.section == ".text._Z3gcdii")
    };
    let name = cubin.kernel_names().find(calls).unwrap();
    let alone =
        Kernel::from_text(&cubin, name, &mut |asked| text_of(sections)(asked).filter(|_| asked == name));
    assert_eq!(alone.as_ref().map(|k| (k.routines().len(), k.outside())), Ok((1, Outside::Pointers)));

    let refusal = |lines: Option<Vec<(u32, String)>>| {
        Kernel::from_text(&cubin, name, &mut |_| lines.clone()).unwrap_err().to_string()
    };
    assert!(refusal(None).contains(&format!("lacks {name}")));
    assert!(refusal(Some(Vec::new())).contains("has no instructions"));
    assert!(
        refusal(Some(vec![(0, "NOP".into()), (32, "EXIT".into())])).contains("0x0020 in place of 0x0010")
    );
}
