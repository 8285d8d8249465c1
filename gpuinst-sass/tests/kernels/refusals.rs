//! What the rewriter refuses by name, and the cases just short of that.

use gpuinst_sass::probing::Side;
use gpuinst_sass::{
    Constant, Counters, Counting, Cubin, Family, Instruction, Kernel, MAILBOX, Refusal, Rewritten, Strategy,
    rewrite,
};
use once_cell::sync::Lazy;
use xtask::nvdisasm;

use crate::plans::{Plan, Probes, call};
use crate::support::{Attributes, Module, TOOLKIT, compile, count_all, section_range, stored};

const ADDRESS: u64 = 0x7f12_3456_7890;

static PARAMETERS: Lazy<Vec<u8>> = Lazy::new(|| {
    let kernel = |size: u32| {
        format!(
            "struct Block{size} {{ char bytes[{size} - 8]; }};
             extern \"C\" __global__ void takes_{size}(char* out, Block{size} block) {{
                 *out = block.bytes[{size} - 9];
             }}\n"
        )
    };
    compile(&[4080, 4096, 4104, 32_000, 32_744, 32_752, 32_764].map(kernel).concat(), "-cubin -arch=sm_90")
});

/// A `takes_32764` that reads so many `bytes` of constants.
fn with_constants(bytes: u32) -> Vec<u8> {
    let source = format!(
        "struct Block {{ char bytes[32756]; }}; __constant__ char table[{bytes}];
         extern \"C\" __global__ void takes_32764(char* out, Block block) {{ *out = table[block.bytes[0]]; }}"
    );
    compile(&source, "-cubin -arch=sm_90")
}

fn attempt(cubin: &[u8], name: &str) -> Result<Rewritten, Refusal> {
    let cubin = Cubin::parse(cubin)?;
    count_all(&cubin, &Kernel::decode(&cubin, name)?, Counting::default(), Strategy::Fastest)
}

/// Rewrites `no_parameters`, which uses the variable `calls`.
fn with_addresses(
    module: &str,
    address_of: &mut dyn FnMut(&str) -> Option<u64>,
) -> Result<Rewritten, Refusal> {
    let module = Module::named(module);
    let (cubin, kernel) = (Cubin::parse(&module.bytes)?, module.kernel("no_parameters"));
    gpuinst_sass::rewrite(&cubin, kernel, &Counters::new(kernel, []), Strategy::Fastest, address_of)
}

#[test]
fn an_unknown_instruction_is_refused_with_its_offset_and_spares_other_kernels() {
    let mut cubin = Module::named("control").bytes.clone();
    let code = section_range(&cubin, ".text.saxpy").start;
    cubin[code + 0x30..code + 0x40].fill(0xff);
    assert_eq!(attempt(&cubin, "saxpy").unwrap_err(), Refusal::UnknownInstruction { offset: 0x30, word: !0 });
    assert!(attempt(&cubin, "collatz").is_ok());
}

#[test]
fn an_unknown_attribute_is_refused_with_its_id() {
    let mut cubin = Module::named("control").bytes.clone();
    let first_record = section_range(&cubin, ".nv.info.saxpy").start;
    assert_eq!(cubin[first_record], 4, "only a record with a length can hold offsets");
    cubin[first_record + 1] = 0xee;
    assert_eq!(attempt(&cubin, "saxpy").unwrap_err(), Refusal::Attribute(0xee));
}

#[test]
fn other_architectures_are_refused_but_their_kernels_are_listed() {
    for architecture in [87, 110] {
        let cubin =
            compile("extern \"C\" __global__ void empty() {}", &format!("-cubin -arch=sm_{architecture}"));
        assert_eq!(Cubin::parse(&cubin).unwrap().kernel_names().collect::<Vec<_>>(), ["empty"]);
        assert_eq!(attempt(&cubin, "empty").unwrap_err(), Refusal::Architecture(architecture));
    }
}

#[test]
fn a_name_that_is_no_kernel_is_refused() {
    for name in ["", "sax", "calls", "_Z3gcdii"] {
        let refusal = attempt(&Module::named("control_linked").bytes, name).unwrap_err();
        assert_eq!(refusal, Refusal::NoSuchKernel(name.into()));
    }
}

#[test]
fn a_launch_from_the_device_is_refused() {
    let source = "extern \"C\" __global__ void child(int* x) { *x = 1; }
                  extern \"C\" __global__ void parent(int* x) { child<<<1, 1>>>(x); }";
    let cubin = compile(source, "-cubin -arch=sm_90 -rdc=true");
    assert_eq!(attempt(&cubin, "parent").unwrap_err(), Refusal::DeviceLaunch);
    assert!(attempt(&cubin, "child").is_ok());
}

#[test]
fn a_kernel_with_a_full_parameter_space_reads_a_mailbox_after_the_constants() {
    let beside_constants = with_constants(40_001);
    for (cubin, size, offset) in
        [(&*PARAMETERS, 32_752, 0), (&PARAMETERS, 32_764, 0), (&beside_constants, 32_764, 40_008)]
    {
        let name = format!("takes_{size}");
        let new = attempt(cubin, &name).unwrap();
        let (file, mailbox) = (stored(&new.cubin), Constant { name: MAILBOX.into(), offset, size: 16 });
        assert_eq!(
            (new.parameter, Cubin::parse(&new.cubin).unwrap().constants().pop()),
            (None, Some(mailbox))
        );
        assert_eq!(Attributes::read(file.path(), &name).parameters(), [(0, 8), (8, size - 8)]);
        let listing = nvdisasm::disassemble(&TOOLKIT, file.path()).unwrap();
        // nvdisasm prints the offset with a sign.
        let read = if offset == 0 { "c[0x3][0x8]" } else { "c[0x3][-0x63b0]" };
        assert!(listing[0].instructions.iter().any(|it| it.opcode() == "ULDC" && it.text.contains(read)));
    }
}

#[test]
fn a_full_parameter_space_is_refused_beside_a_full_bank_of_constants() {
    assert!(attempt(&with_constants(65_520), "takes_32764").is_ok());
    let refusal = attempt(&with_constants(65_521), "takes_32764").unwrap_err();
    assert_eq!(refusal, Refusal::Overflow { field: "the space for parameters and constants", value: 65_544 });
}

#[test]
fn parameters_around_4096_bytes_and_far_beyond_get_one_more() {
    for size in [4080, 4096, 4104, 32_000, 32_744] {
        let name = format!("takes_{size}");
        let new = attempt(&PARAMETERS, &name).unwrap();
        assert_eq!(new.parameter.map(|it| (it.ordinal, it.offset as u64)), Some((2, size)));
        let attributes = Attributes::read(stored(&new.cubin).path(), &name);
        assert_eq!(attributes.parameters(), [(0, 8), (8, size - 8), (size, 16)]);
    }
}

#[test]
fn a_kernel_without_parameters_gets_its_first() {
    let new = attempt(&Module::named("control").bytes, "no_parameters").unwrap();
    assert_eq!(new.parameter.map(|it| (it.ordinal, it.offset)), Some((0, 0)));
    assert_eq!(Attributes::read(stored(&new.cubin).path(), "no_parameters").parameters(), [(0, 16)]);
}

#[test]
fn a_variable_without_an_address_is_refused() {
    for module in ["control", "control_linked", "control_debug"] {
        let refusal = with_addresses(module, &mut |name| (name != "calls").then_some(ADDRESS)).unwrap_err();
        assert_eq!(refusal, Refusal::Variable("calls".into()), "{module}");
    }
}

#[test]
fn pointers_to_constants_are_made_from_the_address_of_the_originals_bank() {
    let source = r#"__constant__ int first[8], second[8];
        extern "C" __global__ void leak(const int** out, int n) { *out = second + n; }"#;
    for options in ["-arch=sm_90 -cubin", "-arch=sm_90 -cubin -G"] {
        let bytes = compile(source, options);
        let cubin = Cubin::parse(&bytes).unwrap();
        let kernel = Kernel::decode(&cubin, "leak").unwrap();
        let address_of = &mut |name: &str| Some(ADDRESS + if name == "first" { 0 } else { 32 });
        let new = rewrite(&cubin, &kernel, &Counters::default(), Strategy::Fastest, address_of).unwrap();
        assert_eq!(new.last_word, Some(ADDRESS));

        let file = stored(&new.cubin);
        assert_eq!(Attributes::read(file.path(), "leak").parameters()[2], (16, 24));
        let listing = |path: &std::path::Path| crate::support::tool("nvdisasm", &["-c"], path);
        let (before, after) = (listing(stored(&bytes).path()), listing(file.path()));
        let counts = [(&before, "0xd0"), (&after, "0xd0"), (&after, "0x230")];
        assert_eq!(counts.map(|(text, at)| text.matches(&format!("c[0x0][{at}]")).count()), [1, 0, 1]);
    }
}

#[test]
fn the_address_of_a_variable_is_written_into_the_bank_or_the_code() {
    let mut address_of = |name: &str| Some(if name == "calls" { ADDRESS } else { 0 });

    let whole = with_addresses("control", &mut address_of).unwrap().cubin;
    let listed = nvdisasm::disassemble(&TOOLKIT, stored(&whole).path()).unwrap();
    let load = listed[0].instructions.iter().find_map(|i| i.text.split_once("c[0x4][")).unwrap();
    let at = crate::support::hex(load.1.trim_end_matches(']')).unwrap_or(0) as usize;
    assert_eq!(whole[section_range(&whole, ".nv.constant4")][at..at + 8], ADDRESS.to_le_bytes());

    let linked = with_addresses("control_linked", &mut address_of).unwrap().cubin;
    let listed = nvdisasm::disassemble(&TOOLKIT, stored(&linked).path()).unwrap();
    for half in [", 0x34567890", ", 0x7f12"] {
        assert!(listed[0].instructions.iter().any(|i| i.text.ends_with(half)), "{half} is missing");
    }
}

#[test]
fn a_kernel_that_parks_a_register_takes_probes_anywhere_but_there() {
    let source = r#"extern "C" __global__ void parks(float* cells) {
        unsigned blocks, bytes;
        asm("mov.u32 %0, %%cluster_nctaid.x; mov.u32 %1, %%dynamic_smem_size;" : "=r"(blocks), "=r"(bytes));
        cells[threadIdx.x * blocks] = cells[threadIdx.x + bytes];
    }"#;
    let cubin = compile(source, "-cubin -arch=sm_100a");
    let kernel = Kernel::decode(&Cubin::parse(&cubin).unwrap(), "parks").unwrap();
    let moves = kernel.instructions().iter().filter(|at| at.family() == Family::RPCMOV);
    let [store, load] = Vec::from_iter(moves.map(Instruction::id))[..] else { panic!("it has no pair") };
    assert!(attempt(&cubin, "parks").is_ok());
    let probes = Probes::new(kernel.arch(), compile);
    for id in 0..kernel.instructions().len() {
        let mut plan = Plan::default();
        plan.probing.calls.push(call(id, Side::Before, "looping"));
        assert_eq!(plan.apply(&cubin, &kernel, &probes).is_err(), store < id && id <= load, "{id}");
    }
}
