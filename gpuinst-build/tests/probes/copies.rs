//! `gpuinst_copy.cuh`: that probes can use it, and what it reads from maps that the driver encoded.

use std::collections::HashMap;

use crate::support::{Folder, TOOLKIT};

/// The bytes of each `CUtensorMapDataType`.
const ELEMENT_BYTES: [u64; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4];

const SHOW: &str = r#"
    #include <cstdio>
    #include <gpuinst_copy.cuh>

    template <class T>
    void print(const T (&numbers)[5]) { for (T number : numbers) printf(" %lu", uint64_t(number)); }

    void show(bool is_im2col, std::initializer_list<uint32_t> map) {
      gpuinst::Copy copy = gpuinst::detail::read_map(map.begin(), is_im2col);
      const gpuinst::Tensor& it = copy.tensor;
      printf("%#lx %u %u %u %u", copy.address, copy.bytes, it.rank, it.element_bytes, it.is_im2col);
      print(it.sizes), print(it.strides), print(it.tile), print(it.steps), puts("");
    }"#;

/// What `show` must print for a map with these parameters.
fn expected(parameters: &str) -> String {
    let is_im2col = parameters.starts_with("im2col");
    let given: HashMap<&str, &str> = parameters.split(' ').filter_map(|it| it.split_once('=')).collect();
    let list = |name| Vec::from_iter(given[name].split_terminator(',').map(|it| it.parse::<u64>().unwrap()));
    let element_bytes = match given.get("interleave") {
        Some(&"1") => 16,
        Some(&"2") => 32,
        _ => ELEMENT_BYTES[list("type")[0] as usize],
    };
    let (sizes, mut tile, steps) = (list("dim"), list("box"), list("es"));
    // The GPU suite shows this by the bytes that such a copy moves.
    if element_bytes >= 16 && !is_im2col {
        tile[sizes.len() - 2] = 1;
    }
    let copied = |(&extent, &step): (&u64, &u64)| if is_im2col { extent } else { extent.div_ceil(step) };
    let bytes = element_bytes * tile.iter().zip(&steps).map(copied).product::<u64>();
    let head = format!("{} {bytes} {} {element_bytes} {}", given["base"], sizes.len(), u8::from(is_im2col));
    let lists = [sizes, [vec![element_bytes], list("stride")].concat(), tile, steps];
    let numbers = lists.into_iter().flat_map(|list| list.into_iter().chain([0; 5]).take(5));
    numbers.fold(head, |line, number| format!("{line} {number}"))
}

#[test]
fn a_tensor_map_gives_back_its_parameters() {
    let lines: Vec<&str> = include_str!("tensor_maps.txt").lines().skip(1).collect();
    let call = |pair: &[&str]| {
        format!("show({}, {{0x{}}});\n", pair[0].starts_with("im2col"), pair[1].trim().replace(' ', ", 0x"))
    };
    let folder = Folder::new();
    let calls: String = lines.chunks(2).map(call).collect();
    let source = folder.write("show.cu", &format!("{SHOW}\nint main() {{ {calls} }}"));
    let (headers, program) = (xtask::workspace_root().join("device-funcs"), folder.path("show"));
    xtask::output(TOOLKIT.nvcc().arg("-I").arg(headers).arg(source).arg("-o").arg(&program)).unwrap();
    let shown = xtask::output(&mut std::process::Command::new(program)).unwrap();
    assert_eq!(Vec::from_iter(shown.lines()), Vec::from_iter(lines.chunks(2).map(|pair| expected(pair[0]))));
}

#[test]
fn a_probe_can_store_a_copy_as_a_record() {
    let built = Folder::new().build(
        "#include <gpuinst_copy.cuh>
         GPUINST_PROBE void note(gpuinst::List registers, uint32_t form, gpuinst::Copy* to) {
           *to = gpuinst::copy(registers, form);
         }",
    );
    assert_eq!(built.unwrap().warnings, "");
}
