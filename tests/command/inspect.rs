//! `gpuinst inspect`, against nvdisasm and the source of what is inspected.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::LazyLock;

use xtask::nvdisasm::{self, Instruction};

use crate::support::{Desk, Outcome, TOOLKIT};

const COLLATZ: &str = "inspect control.cubin --kernel ^collatz$";

/// The kernel as nvdisasm lists it, up to its last `EXIT`.
static LISTED: LazyLock<Vec<Instruction>> = LazyLock::new(|| {
    let sections = nvdisasm::disassemble(&TOOLKIT, &xtask::corpus::cubin("control").unwrap()).unwrap();
    let mut code = sections.into_iter().find(|section| section.name == ".text.collatz").unwrap().instructions;
    code.truncate(code.iter().rposition(|instruction| instruction.text == "EXIT").unwrap() + 1);
    code
});

/// The offset and text of each instruction of `listing` that is marked with `mark`.
fn code<'a>(listing: &'a str, mark: &str) -> Vec<(u32, &'a str)> {
    let parse = |line: &'a str| {
        let (offset, text) = line.strip_prefix(&format!("  {mark} /*"))?.split_once("*/ ")?;
        Some((u32::from_str_radix(offset, 16).unwrap(), text))
    };
    listing.lines().filter_map(parse).collect()
}

fn opcodes<'a>(code: &[(u32, &'a str)]) -> Vec<&'a str> {
    code.iter().filter_map(|(_, text)| text.split(' ').find(|word| !word.starts_with('@'))).collect()
}

#[test]
fn a_cubin_a_fatbin_and_an_executable_list_their_kernels() {
    let desk = Desk::new();
    let source = "template <class T> __global__ void fill(T* out, int n) { out[n] = 1; }
        template __global__ void fill(float*, int);
        int main() {}";
    desk.write("app.cu", source);
    for (options, total) in [
        ("-cubin -arch=sm_90", "1 kernel in 1 cubin\n"),
        ("-fatbin -arch=sm_90", "1 kernel in 1 cubin; 1 image of PTX"),
        ("-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90", "2 kernels in"),
    ] {
        let mut nvcc = TOOLKIT.nvcc();
        xtask::output(
            nvcc.args(options.split(' ')).args(["app.cu", "-o", "made"]).current_dir(desk.path("")),
        )
        .unwrap();
        assert!(desk.printed("inspect made").contains(total), "{options}");

        let listing = desk.printed("inspect made --arch sm_90");
        let [_, row, _] = listing.lines().collect::<Vec<_>>()[..] else { panic!("{listing}") };
        let cells: Vec<&str> = row.split_whitespace().collect();
        assert_eq!([cells[0], cells[2], cells[3]], ["sm_90", "0", "12"], "{listing}");
        assert!(row.ends_with("  void fill<float>(float*, int)"), "{listing}");
    }
    let shown = desk.printed("inspect made --kernel fill<float>");
    assert!(shown.starts_with("void fill<float>(float*, int)\n") && shown.contains("STG.E"), "{shown}");
    assert_eq!(desk.printed("inspect made --kernel ^_Z4fillIf"), shown);
}

#[test]
fn a_kernel_is_shown_with_nvdisasms_text_its_blocks_and_its_lines() {
    let listing = Desk::with_cubin().printed(COLLATZ);
    assert_eq!(code(&listing, " "), LISTED.iter().map(|i| (i.offset, &*i.text)).collect::<Vec<_>>());

    let heads: Vec<u32> = listing.split("\nblock ").skip(1).map(|block| code(block, " ")[0].0).collect();
    for branch in LISTED.iter().filter(|instruction| instruction.opcode() == "BRA") {
        assert!(heads.iter().any(|head| format!("{head:#x}") == branch.operands()), "{listing}");
    }
    let source = fs::read_to_string(xtask::workspace_root().join("corpus/control.cu")).unwrap();
    let line = 1 + source.lines().position(|line| line.contains("3 * n + 1")).unwrap();
    assert!(listing.contains(&format!("control.cu:{line}\n")), "{listing}");
}

#[test]
fn callees_are_shown_by_name() {
    let listing = Desk::with_cubin().printed("inspect control.cubin --kernel ^callee$ --tool instr_count");
    assert!(listing.contains("\ncallee gcd(int, int)\n") && listing.contains("forward"), "{listing}");
}

#[test]
fn functions_that_are_called_through_pointers_are_shown_with_their_added_code() {
    let cubin = xtask::corpus::cubin("control_debug").unwrap();
    let command = format!("inspect {} --kernel ^function_pointer$ --tool instr_count", cubin.display());
    let listing = Desk::with_cubin().printed(&command);
    let (_, callee) = listing.split_once("\ncallee twice(int)\n").expect(&listing);
    assert!(!code(callee, "+").is_empty() && !code(callee, " ").is_empty(), "{listing}");
}

#[test]
fn flop_count_reads_the_descriptor_that_nvdisasm_names_for_each_product_in_tensor_memory() {
    let (desk, source) = (Desk::new(), xtask::workspace_root().join("corpus/matrix.cu"));
    let options = ["-cubin", "-arch=sm_100a", "-DARCHITECTURE=100", "-o", "matrix.cubin"];
    xtask::output(TOOLKIT.nvcc().args(options).arg(source).current_dir(desk.path(""))).unwrap();
    let listing = desk.printed("inspect matrix.cubin --kernel . --tool flop_count");
    let products = Vec::from_iter(listing.match_indices("idesc["));
    assert!(products.len() >= 2, "{listing}");
    for (at, start) in products {
        let register = listing[at + start.len()..].split(']').next().unwrap();
        let mut added = listing[..at].lines().rev().skip(1).take_while(|line| line.starts_with("  + "));
        assert!(added.any(|line| line.ends_with(&format!(", {register}"))), "{register} in {listing}");
    }
}

#[test]
fn each_checker_can_instrument_barriers_collectives_and_asynchronous_copies() {
    for tool in ["memcheck", "racecheck", "initcheck", "hang_check"] {
        for cubin in ["asynchronous", "warp"].map(|name| xtask::corpus::cubin(name).unwrap()) {
            let listing =
                Desk::new().printed(&format!("inspect {} --kernel . --tool {tool}", cubin.display()));
            let [kernels, rewritten] =
                [" instructions, ", "  rewritten: "].map(|it| listing.matches(it).count());
            assert!(kernels == rewritten && listing.contains("calls to probes"), "{tool}: {listing}");
        }
    }
}

#[test]
fn each_tool_with_probes_instruments_code_for_each_family() {
    for definition in ["-UPRINTS", "-DPRINTS"] {
        instrument_with_each_tool(&[75, 80, 86, 89, 100, 103, 120, 121], definition);
    }
}

fn instrument_with_each_tool(architectures: &[u32], definition: &str) {
    let desk = Desk::new();
    let source = r#"extern "C" __device__ int printf(const char*, ...);
        extern "C" __global__ void mixed(float* data, double* sum) {
            __shared__ float tile[64];
            tile[threadIdx.x] = data[threadIdx.x] / data[64];
            __syncthreads();
            if (tile[threadIdx.x ^ 1] > 0) atomicAdd(sum, __shfl_sync(__activemask(), tile[0], 1));
        #ifdef PRINTS
            if (data[0] == 7) printf("%f", *sum);
        #endif
        }"#;
    desk.write("mixed.cu", source);
    let targets =
        Vec::from_iter(architectures.iter().map(|it| format!("-gencode=arch=compute_{it},code=sm_{it}")));
    xtask::output(
        TOOLKIT.nvcc().args(["-fatbin", "mixed.cu", definition]).args(&targets).current_dir(desk.path("")),
    )
    .unwrap();
    let tools = "accelsim_trace bb_trace branch_divergence hang_check initcheck mem_profile mem_trace memcheck \
        nan_check profile racecheck reg_trace thread_time";
    for tool in tools.split(' ') {
        let mut command = desk.gpuinst(&format!("inspect mixed.fatbin --kernel . --tool {tool}"));
        // It would take most of the time.
        let outcome = Outcome::of(command.env("NVDISASM", "absent"));
        assert_eq!(outcome.out.matches("calls to probes").count(), targets.len(), "{tool}: {}", outcome.err);
    }
}

#[test]
fn a_tool_adds_code_between_the_original_instructions() {
    let desk = Desk::with_cubin();
    let settings =
        ["opcode_hist --set modifiers=false", "bb_count --set zeros=true", "instr_count --count threads"];
    let added = settings.map(|tool| {
        let listing = desk.printed(&format!("{COLLATZ} --tool {tool}"));
        let (kept, added) = (code(&listing, " "), code(&listing, "+"));
        assert_eq!(opcodes(&kept), LISTED.iter().map(Instruction::opcode).collect::<Vec<_>>());
        let mut offsets: Vec<u32> = kept.iter().chain(&added).map(|&(offset, _)| offset).collect();
        offsets.sort_unstable();
        assert!(offsets.iter().zip((0..).step_by(16)).all(|(&offset, next)| offset == next), "{listing}");
        assert!(opcodes(&added).iter().any(|opcode| opcode.starts_with("RED")), "{listing}");
        opcodes(&added).join(" ")
    });
    assert_ne!(added[0], added[2], "counting threads takes other code");
}

#[test]
fn without_a_working_nvdisasm_opcodes_are_shown_and_the_reason_is_given_once() {
    let desk = Desk::with_cubin();
    for (nvdisasm, cause) in [("nowhere", "NVDISASM names nowhere"), ("false", "nvdisasm failed")] {
        let run =
            |words| Outcome::of(desk.gpuinst(words).env("NVDISASM", nvdisasm)).ends_with_one_line(0, cause);
        assert_eq!(
            opcodes(&code(&run(COLLATZ), " ")),
            LISTED.iter().map(Instruction::opcode).collect::<Vec<_>>()
        );
        assert_eq!(run("inspect control.cubin --kernel saxpy|collatz").matches("\nblock 0\n").count(), 2);
    }
}

#[test]
fn nvdisasms_text_is_cached_and_a_damaged_or_doubtful_entry_is_made_again() {
    let desk = Desk::with_cubin();
    desk.write(
        "counted",
        format!("#!/bin/sh\necho >> runs\nexec '{}' \"$@\"\n", TOOLKIT.bin("nvdisasm").display()),
    );
    fs::set_permissions(desk.path("counted"), Permissions::from_mode(0o755)).unwrap();
    let inspect = |cache: &str| {
        let variables = [("NVDISASM", desk.path("counted")), ("GPUINST_CACHE", desk.path(cache))];
        let listing = Outcome::of(desk.gpuinst(COLLATZ).envs(variables)).quiet_success();
        assert_eq!(
            code(&listing, " ").into_iter().map(|i| i.1).collect::<Vec<_>>(),
            Vec::from_iter(LISTED.iter().map(|i| &i.text))
        );
        fs::read_to_string(desk.path("runs")).unwrap().lines().count()
    };
    assert_eq!([inspect("cache"), inspect("cache")], [1, 1]);

    let entry = fs::read_dir(desk.path("cache")).unwrap().next().unwrap().unwrap().path();
    let whole = fs::read_to_string(&entry).unwrap();
    for (damaged, runs) in [(&*whole.replace("EXIT", "EXIF"), 2), (&whole[..whole.len() / 2], 3)] {
        fs::write(&entry, damaged).unwrap();
        assert_eq!([inspect("cache"), inspect("cache")], [runs; 2]);
    }
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&desk.path("cache")), mode(&entry)], [0o700, 0o600]);
    fs::set_permissions(&entry, Permissions::from_mode(0o666)).unwrap();
    assert_eq!([inspect("cache"), inspect("cache")], [4, 4]);

    // Another kernel's entry takes its place.
    Outcome::of(
        desk.gpuinst("inspect control.cubin --kernel saxpy").env("GPUINST_CACHE", desk.path("other")),
    )
    .quiet_success();
    fs::copy(fs::read_dir(desk.path("other")).unwrap().next().unwrap().unwrap().path(), &entry).unwrap();
    assert_eq!([inspect("cache"), inspect("cache")], [5, 5]);
    assert_eq!(inspect("control.cubin/no folder can be here"), 6);
}

#[test]
fn a_code_object_opens_by_its_uri_and_as_ptx() {
    let desk = Desk::with_cubin();
    let cubin = fs::read(desk.path("control.cubin")).unwrap();
    desk.write("a bundle", [&[7; 100][..], &cubin, b"more"].concat());
    let uri = |size| format!("inspect file://{}a%20bundle#offset=100&size={size}", desk.path("").display());
    assert_eq!(desk.printed(&uri(cubin.len())), desk.printed("inspect control.cubin"));
    for (words, cause) in [
        (&*uri(cubin.len() + 5), "the file has only"),
        ("inspect file:///a", "write it as file:///PATH#offset=N&size=N"),
        ("inspect memory://1#offset=0x10&size=5", "--set capture=memory"),
    ] {
        Outcome::of(&mut desk.gpuinst(words)).ends_with_one_line(2, cause);
    }
    desk.write("0.ptx", "// made up\n.version 8.0\n.target sm_80\n.visible .entry _Z4fillPf() { ret; }");
    assert!(desk.printed("inspect 0.ptx").starts_with("compute_80  fill(float*)\n"));
}
