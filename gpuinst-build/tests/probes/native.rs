//! The code that the native engine gets, as nvdisasm shows it.

use std::path::Path;
use std::process::Command;

use crate::support::{Folder, TOOLKIT};

fn listing(cubin: &Path) -> String {
    xtask::output(Command::new(TOOLKIT.bin("nvdisasm")).arg(cubin)).unwrap()
}

#[test]
fn wide_arguments_come_first_and_pointers_are_global() {
    let built = Folder::new();
    let cubins = built
        .build("GPUINST_PROBE void store(uint32_t value, uint32_t* to) { *to = value; }")
        .unwrap()
        .cubins;
    let listing = listing(&cubins[0].1);
    assert!(listing.contains("gpuinst_probe_store:"), "{listing}");
    assert!(listing.lines().any(|line| line.contains("STG.E") && line.contains("[R4.64], R6")), "{listing}");
    assert_eq!(cubins.len(), gpuinst_build::PROBE_ARCHITECTURES.len(), "no limit changes so small a probe");
}

#[test]
fn adding_does_not_wait_and_a_list_is_in_local_memory() {
    let folder = Folder::new();
    let built = folder
        .build("GPUINST_PROBE void sum(gpuinst::List list, uint64_t* to) { gpuinst::add(to, list[1]); }");
    let listing = listing(&built.unwrap().cubins[0].1);
    assert!(
        listing.contains("REDG.E.ADD.64") && listing.contains("LDL ") && !listing.contains("ATOM"),
        "{listing}"
    );
}

#[test]
fn a_hungry_probe_comes_under_each_limit() {
    let folder = Folder::new();
    let built = folder.build(
        "GPUINST_PROBE void reverse(volatile int* p) {
           int kept[90];
           _Pragma(\"unroll\") for (int i = 0; i < 90; i++) kept[i] = p[i];
           _Pragma(\"unroll\") for (int i = 0; i < 90; i++) p[i] = kept[89 - i];
         }",
    );
    let highest = |cubin: &Path| {
        let listing = listing(cubin);
        let words = listing.split(|c: char| !c.is_ascii_alphanumeric());
        words.filter_map(|word| word.strip_prefix('R')?.parse::<u32>().ok()).max().unwrap()
    };
    let highest: Vec<u32> =
        built.unwrap().cubins.iter().filter(|it| it.0 == 90).map(|it| highest(&it.1)).collect();
    assert!(matches!(highest[..], [90..255, 40..64, 24..40, ..24]), "{highest:?}");
}

#[test]
fn the_inputs_are_the_source_and_its_own_headers() {
    let folder = Folder::new();
    let header = folder.write("mine.cuh", "GPUINST_PROBE void probe() { int unused; }");
    let built = folder.build("#include \"mine.cuh\"").unwrap();
    assert_eq!(built.inputs, [folder.path("probes.cu"), header]);
    assert!(built.warnings.contains("\"unused\" was declared but never referenced"), "{}", built.warnings);
}

#[test]
fn probes_are_compiled_for_each_family_that_has_what_they_use() {
    let folder = Folder::new();
    let built =
        folder.build("GPUINST_PROBE void sum(uint32_t* to) { *to = __reduce_add_sync(~0, *to); }").unwrap();
    assert_eq!(Vec::from_iter(built.cubins.iter().map(|it| it.0)), [90, 80, 100, 103, 120]);
    assert!(built.warnings.contains("these probes will not run on sm_75"), "{}", built.warnings);
}
