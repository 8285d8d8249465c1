//! The forms of cubin and fatbin that only older or newer toolkits make, against the newest toolkit's programs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use gpuinst_sass::{Counting, Cubin, Image, ImageKind, Kernel, Refusal, Rewritten, Strategy, images};
use xtask::toolkit::Release;

use crate::support::{count_all, hex, section_range, stored};

/// Runs a program of `release` in `folder`.
fn run(release: Release, folder: &Path, words: &str) -> String {
    let (program, arguments) = words.split_once(' ').unwrap();
    let mut command = Command::new(release.bin(program).unwrap());
    xtask::output(command.args(arguments.split_whitespace()).current_dir(folder)).unwrap()
}

/// A cubin with the kernel `k`, or with nothing if there is no `body`.
fn assemble(release: Release, target: &str, body: Option<&str>) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let parameters = Vec::from_iter((0..4).map(|index| format!(".param .u64 p{index}"))).join(", ");
    let kernel = body.map(|body| format!(".visible .entry k({parameters}) {{ {body} ret; }}"));
    let source = format!(".version 8.0\n.target sm_80\n.address_size 64\n{}\n", kernel.unwrap_or_default());
    fs::write(folder.path().join("k.ptx"), source).unwrap();
    run(release, folder.path(), &format!("ptxas -arch={target} k.ptx -o k.cubin"));
    fs::read(folder.path().join("k.cubin")).unwrap()
}

fn rewrite(cubin: &[u8]) -> Result<Rewritten, Refusal> {
    let cubin = Cubin::parse(cubin)?;
    count_all(&cubin, &Kernel::decode(&cubin, "k")?, Counting::default(), Strategy::Direct)
}

/// The cells of the kernel's record with this id.
fn record(cubin: &[u8], id: u8) -> Vec<u32> {
    let mut rest = &cubin[section_range(cubin, ".nv.info.k")];
    loop {
        let size = if rest[0] == 4 { usize::from(u16::from_le_bytes([rest[2], rest[3]])) } else { 0 };
        if rest[1] == id {
            return rest[4..][..size].as_chunks().0.iter().map(|cell| u32::from_le_bytes(*cell)).collect();
        }
        rest = &rest[4 + size..];
    }
}

/// The cells of that record which nvdisasm prints as labels in the code.
fn labelled_cells(cubin: &[u8], id: u8) -> BTreeSet<usize> {
    let file = stored(cubin);
    let listing = run(Release::Newest, Path::new("/"), &format!("nvdisasm {}", file.path().display()));
    let record =
        listing.split("//----- nvinfo").find(|record| record.contains(&format!("0x04, {id:#04x}\n")));
    let offset = |line: &str| hex(&format!("0x{}", line.split_once("/*")?.1.split_once("*/")?.0));
    let lines = || record.unwrap().split("\n\n\n//").next().unwrap().lines();
    let first = lines().find_map(offset).unwrap() + 4;
    lines()
        .filter(|line| line.ends_with("@srel"))
        .map(|line| (offset(line).unwrap() - first) as usize / 4)
        .collect()
}

#[test]
fn each_attribute_that_is_accepted_has_the_cells_moved_that_nvdisasm_takes_for_offsets() {
    let plain = assemble(Release::Newest, "sm_90", Some(&"pmevent 1;".repeat(14)));
    let info = section_range(&plain, ".nv.info.k");
    // The records of the four parameters make room for one of twelve cells and three small ones.
    let at = info.start + plain[info].windows(4).position(|start| start == [4, 0x17, 12, 0]).unwrap();
    let with = |id: u8, cells: &[u32]| {
        let mut record = vec![4, id, 4 * cells.len() as u8, 0];
        record.extend(cells.iter().flat_map(|cell| cell.to_le_bytes()));
        record.extend([3, 0x50, 0, 0].repeat(15 - cells.len()));
        [&plain[..at], &record, &plain[at + 64..]].concat()
    };
    let offsets = Vec::from_iter((1..=12).map(|index| 16 * index));
    // The first ones describe parameters, functions and jump tables, which other tests look at.
    let is_free =
        |id: &u8| ![0xa, 0xf, 0x11, 0x12, 0x17, 0x19, 0x23, 0x26, 0x2f, 0x34, 0x3b, 0x45].contains(id);
    let is_unused = |&id: &u8| ![0x1c, 0x33, 0x36, 0x37, 0x3c, 0x40, 0x4e, 0x50, 0x66, 0x6b].contains(&id);
    let lists = (1..=0xff).filter(is_free).filter(is_unused).map(|id| (id, offsets.clone()));
    let remarks = (0x55, vec![1, 0x10, 2, 0x20, 8, 0x6161_6161, 0x61, 1, 0x30, 2, 0x40, 4, 0x61]);

    let mut with_offsets = Vec::new();
    for (id, cells) in lists.chain([remarks, (0x40, vec![0x20, 0x103, 0x30])]) {
        let cubin = with(id, &cells);
        let new = match rewrite(&cubin) {
            Err(Refusal::Attribute(refused)) if refused == id => continue,
            outcome => outcome.unwrap(),
        };
        let labelled = labelled_cells(&cubin, id);
        let moved = |(index, &cell): (usize, &u32)| {
            if labelled.contains(&index) { new.offsets[cell as usize / 16] } else { cell }
        };
        assert_ne!(new.offsets[2], 0x20);
        assert_eq!(record(&new.cubin, id), Vec::from_iter(cells.iter().enumerate().map(moved)), "{id:#x}");
        with_offsets.extend((!labelled.is_empty()).then_some(id));
    }
    assert!([0x28, 0x40, 0x55, 0x6c].iter().all(|id| with_offsets.contains(id)), "{with_offsets:x?}");
}

#[test]
fn the_arrivals_of_asynchronous_copies_keep_their_records() {
    let arrival = "cp.async.mbarrier.arrive.noinc.shared.b64 [barrier]; pmevent 1;";
    let body = format!(".shared .b64 barrier; mbarrier.init.shared.b64 [barrier], 1; {}", arrival.repeat(3));
    let cubin = assemble(Release::Newest, "sm_90", Some(&body));
    let (mut expected, new) = (record(&cubin, 0x40), rewrite(&cubin).unwrap());
    assert_eq!(expected.len(), 9);
    expected.iter_mut().step_by(3).for_each(|offset| *offset = new.offsets[*offset as usize / 16]);
    assert_eq!(record(&new.cubin, 0x40), expected);
}

/// The offsets of those with this type, of which there must be some.
fn section_headers(cubin: &[u8], kind: usize) -> Vec<usize> {
    let number =
        |at: usize, size| cubin[at..][..size].iter().rev().fold(0, |n, &byte| n << 8 | usize::from(byte));
    let all = (0..number(60, 2)).map(|index| number(40, 8) + 64 * index);
    let headers = Vec::from_iter(all.filter(|&at| number(at + 4, 4) == kind));
    assert!(!headers.is_empty());
    headers
}

/// The libraries of CUDA 12.1 hold such cubins.
#[test]
fn a_cubin_without_code_may_link_its_call_graph_to_no_section() {
    let mut cubin = assemble(Release::Oldest, "sm_90", None);
    let (call_graph, count) = (section_headers(&cubin, 0x7000_0001)[0], cubin[60]);
    cubin[call_graph + 40] = count;
    assert_eq!(images(&cubin).unwrap()[0].kernel_names().unwrap(), [""; 0]);
}

/// cuBLAS 13.1 holds such cubins.
#[test]
fn a_note_may_belong_to_the_section_minus_one() {
    let mut cubin = assemble(Release::Newest, "sm_90", Some(""));
    let names = images(&cubin).unwrap()[0].kernel_names().unwrap();
    for note in section_headers(&cubin, 7) {
        cubin[note + 44..][..4].fill(0xff);
    }
    assert_eq!(names.len(), 1);
    assert_eq!(images(&cubin).unwrap()[0].kernel_names().unwrap(), names);
}

#[test]
fn images_that_are_compressed_together_are_those_that_went_in() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, targets) = (folder.path(), ["80", "90", "90a", "100", "120"]);
    let cubins = targets.map(|target| assemble(Release::Newest, &format!("sm_{target}"), Some("pmevent 1;")));
    let mut inputs = String::new();
    for (target, cubin) in targets.iter().zip(&cubins) {
        fs::write(folder.join(target), cubin).unwrap();
        inputs += &format!(" --image3=kind=elf,sm={target},file={target}");
    }
    for target in ["80", "90"] {
        let text =
            format!(".version 8.0\n.target sm_{target}\n.address_size 64\n.entry k{target}() {{ ret; }}\n");
        fs::write(folder.join(format!("{target}.ptx")), text).unwrap();
        inputs += &format!(" --image3=kind=ptx,sm={target},file={target}.ptx");
    }
    // Names and options of these lengths end before, at and after a multiple of eight bytes.
    for options in
        ["", "--compress-mode speed --ident 1234567", "--ident 12345678 --cmdline=-O1", "--ident 123456789"]
    {
        run(Release::Newest, folder, &format!("fatbinary --concat --create all {options}{inputs}"));
        let file = fs::read(folder.join("all")).unwrap();
        assert!(file.windows(4).any(|start| start == [0, 1, 1, 1]), "no entry holds several images");
        let found = images(&file).unwrap();
        let named = |name: String| found.iter().find(|image| image.target() == name).expect(&name);
        assert_eq!(found.len(), 7);
        for (target, cubin) in targets.iter().zip(&cubins) {
            let padded = [&cubin[..], &[0; 7][..cubin.len().wrapping_neg() % 8]].concat();
            assert!(named(format!("sm_{target}")).bytes().unwrap() == padded, "{target}, {options}");
        }
        assert_eq!(named("compute_80".into()).kernel_names().unwrap(), ["k80"]);
        assert_eq!(Image::best(&found, ImageKind::Ptx, 90).unwrap().kernel_names().unwrap(), ["k90"]);
        assert_eq!(Image::best(&found, ImageKind::Cubin, 90).unwrap().target(), "sm_90a");
    }
}
