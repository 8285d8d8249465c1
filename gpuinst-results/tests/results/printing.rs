//! What is printed for each launch: our own layout, the JSON line, and the lines of NVBit's tools.

use gpuinst_results::print::{self, Grouped, Nvbit, NvbitLines};
use gpuinst_results::{Account, Header, Unit, record};

use crate::sample::{self, borrowed};

/// What NVBit's tool would print for the first, second and last launch of the sample.
fn nvbit(lines: NvbitLines, mangled: bool) -> String {
    let (mut printer, mut out) = (Nvbit::new(lines, mangled), Vec::new());
    let [first, second, _, last] = sample::launches();
    [first, second, last].iter().for_each(|launch| printer.launch(&mut out, &borrowed(launch)).unwrap());
    printer.finish(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn opcode_hist_always_demangles_sorts_by_name_and_leaves_out_zeros() {
    let expected = "\
kernel 0 - fill(int*) - #thread-blocks 2,  kernel instructions 8, total instructions 8
  EXIT = 2
  STG.E = 6
kernel 1 - scale(float*, int) - #thread-blocks 24,  kernel instructions 4000000000, total instructions 4000000008
  EXIT = 1000000000
  FMUL = 3000000000
kernel 4 - scale(float*, int) - #thread-blocks 1,  kernel instructions 2000000000, total instructions 6000000008
  BRA = 2000000000
";
    assert_eq!([true, false].map(|mangled| nvbit(NvbitLines::OpcodeHist, mangled)), [expected; 2]);
}

#[test]
fn the_instr_count_tools_end_with_a_total_and_differ_in_blank_lines() {
    let expected = "
kernel 0 - _Z4fillPi - #thread-blocks 2,  kernel instructions 8, total instructions 8

kernel 1 - _Z5scalePfi - #thread-blocks 24,  kernel instructions 4000000000, total instructions 4000000008

kernel 4 - _Z5scalePfi - #thread-blocks 1,  kernel instructions 2000000000, total instructions 6000000008
Total app instructions: 6000000008
";
    assert_eq!(nvbit(NvbitLines::InstrCount, true), expected);
    assert_eq!(nvbit(NvbitLines::InstrCountBb, true), expected.replace("\nkernel", "kernel"));
    let demangled = expected.replace("_Z4fillPi", "fill(int*)").replace("_Z5scalePfi", "scale(float*, int)");
    assert_eq!(nvbit(NvbitLines::InstrCount, false), demangled);
}

#[test]
fn a_launch_says_what_its_counts_are_in() {
    let header = record!(Header { unit: Unit::Threads, exclude_predicated_off: true, ..sample::header() });
    let mut out = Vec::new();
    print::launch(&mut out, &header, &borrowed(&sample::launches()[3])).unwrap();
    let expected = "\
launch 4: scale(float*, int)
  grid 1x1x1, block 64x2x1, 2,000,000,000 thread instructions with a true guard
  BRA   2,000,000,000  100.0%  ##############################
  FMUL              0    0.0%
";
    assert_eq!(String::from_utf8(out).unwrap(), expected);
}

#[test]
fn the_json_line_of_a_launch_stands_alone() {
    let expected = concat!(
        r#"{"number":0,"kernel":0,"device":0,"grid":[2,1,1],"block":[32,1,1],"shared_bytes":0,"instructions":8,"#,
        r#""name":"fill(int*)","mangled":"_Z4fillPi","#,
        r#""tables":[{"name":"opcode","keys":["opcode"],"values":["count"],"rows":[["STG.E",6],["EXIT",2]]}]}"#
    );
    assert_eq!(serde_json::to_string(&borrowed(&sample::launches()[0])).unwrap(), expected);
}

#[test]
fn thousands_are_grouped() {
    assert_eq!(
        [0, 999, 1000, 123_456, u64::MAX].map(|number| Grouped(number).to_string()),
        ["0", "999", "1,000", "123,456", "18,446,744,073,709,551,615"]
    );
}

#[test]
fn an_account_without_launches_says_so() {
    assert_eq!(Account::default().to_string(), "gpuinst: no kernel launch was seen\n");
}
