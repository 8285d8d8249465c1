//! Calls through pointers to separately compiled functions, as nvdisasm lists the rewritten code.

use gpuinst_sass::{Counters, Cubin, Kernel, Outside, Refusal, Strategy, rewrite};
use once_cell::sync::Lazy;

use crate::support::{compile, stored, tool};

const SOURCE: &str = r#"
struct Shape { __device__ virtual int corners() const = 0; };
struct Square : Shape { __device__ int corners() const override { return 4; } };
extern "C" {
__device__ __noinline__ int twice(int x) { return x * 2; }
__device__ __noinline__ int square(int x) { return x * x; }
__device__ __noinline__ double halve(double x) { return x / 2; }
__device__ __noinline__ double third(double x) { return x / 3; }
__device__ int (*global[])(int) = {nullptr, twice};
__constant__ int (*constant[])(int) = {square};
__managed__ double (*managed[])(double) = {third};
__device__ Shape *shape;
__global__ void table(int *out) { *out = global[*out](1) + constant[out[1]](2); }
__global__ void method(int *out) { *out = shape->corners(); }
__global__ void unstored(float *out) { *out = managed[int(*out)](1); }
__global__ void takes_stored() { global[0] = square, shape = new Square; }
__global__ void takes_unstored() { managed[0] = halve; }
}"#;
const CORNERS: &str = "_ZNK6Square7cornersEv";

static CUBINS: Lazy<[Vec<u8>; 2]> = Lazy::new(|| {
    ["-rdc=true -dlink", "-G"].map(|options| compile(SOURCE, &format!("-arch=sm_90 -cubin {options}")))
});

/// The instructions of the rewritten kernel `name`.
fn listing(bytes: &[u8], name: &str) -> Result<Vec<String>, Refusal> {
    let cubin = Cubin::parse(bytes)?;
    let address_of = &mut |name: &str| match name {
        "twice" => Some(0x7f00_0000_0200),
        "square" => Some(0x7f00_0000_0400),
        _ => Some(0x1111_2222_3330),
    };
    let new =
        rewrite(&cubin, &Kernel::decode(&cubin, name)?, &Counters::default(), Strategy::Fastest, address_of)?;
    let text = tool("nvdisasm", &["-c"], stored(&new.cubin).path());
    Ok(text
        .lines()
        .filter_map(|line| Some(line.split_once("*/")?.1.trim().trim_end_matches(" ;").into()))
        .collect())
}

#[test]
fn addresses_can_be_read_from_tables_but_not_from_managed_memory() {
    for bytes in CUBINS.iter() {
        let all = Cubin::parse(bytes).unwrap().stored_functions();
        let mut places =
            Vec::from_iter(all.iter().map(|it| (&*it.function, &*it.variable, it.offset, it.is_fixed)));
        places.sort();
        let expected = [
            (CORNERS, "_ZTV6Square", 16, true),
            ("square", "constant", 0, false),
            ("twice", "global", 8, false),
        ];
        assert_eq!(places, expected);
    }
}

#[test]
fn a_kernel_holds_the_located_functions_of_its_pointers_types_and_names_the_rest() {
    for bytes in CUBINS.iter() {
        let cubin = Cubin::parse(bytes).unwrap();
        let seen = |kernel: Kernel| {
            let mut callees = Vec::from_iter(kernel.routines()[1..].iter().map(|it| it.name.clone()));
            callees.sort();
            (callees.join(" "), kernel.outside())
        };
        let decoded = |name| seen(Kernel::decode(&cubin, name).unwrap());
        assert_eq!(decoded("table"), ("square twice".into(), Outside::Nothing));
        assert_eq!(decoded("method"), (CORNERS.into(), Outside::Nothing));
        assert_eq!(decoded("unstored"), (String::new(), Outside::Pointers));
        let half_known = Kernel::decode_knowing(&cubin, "table", &|name| name == "twice").unwrap();
        assert_eq!(seen(half_known), ("twice".into(), Outside::Pointers));
    }
}

#[test]
fn a_pointer_is_compared_with_each_original_before_it_is_called() {
    for bytes in CUBINS.iter() {
        let code = listing(bytes, "table").unwrap();
        let calls = Vec::from_iter((0..code.len()).filter(|&at| code[at].starts_with("CALL.ABS.NOINC R")));
        assert_eq!(calls.len(), 2);
        for at in calls {
            let pair: u8 = code[at].rsplit('R').next().unwrap().parse().unwrap();
            let p = &code[at - 1][1..3];
            let step = |(name, low)| {
                vec![
                    format!("ISETP.EQ.U32.AND {p}, PT, R{pair}, {low}, PT"),
                    format!("ISETP.EQ.U32.AND {p}, PT, R{}, 0x7f00, {p}", pair + 1),
                    format!("@{p} CALL.ABS.NOINC `({name})"),
                ]
            };
            let mut steps = Vec::from_iter(code[at - 6..at].chunks(3));
            steps.sort();
            assert_eq!(steps, [("twice", "0x200"), ("square", "0x400")].map(step));
        }
    }
}

#[test]
fn only_the_originals_address_is_ever_taken() {
    for bytes in CUBINS.iter() {
        let code = listing(bytes, "takes_stored").unwrap().join("\n");
        assert!(
            code.contains(", 0x400\n") && code.contains(", 0x7f00\n") && !code.contains("(square)"),
            "{code}"
        );
        assert_eq!(listing(bytes, "takes_unstored"), Err(Refusal::FunctionAddress("halve".into())));
    }
}

#[test]
fn calls_of_the_drivers_functions_are_named_however_they_are_compiled() {
    let source = r#"__device__ int *kept;
extern "C" __global__ void heap(int n) {
    int *first = (int *)malloc(n);
    if (n > 3) printf("%p", first);
    kept = (int *)malloc(2 * n);
    free(first);
}"#;
    for options in ["", "-rdc=true -dlink", "-G"] {
        let bytes =
            compile(&format!("#include <cstdio>\n{source}"), &format!("-arch=sm_90 -cubin {options}"));
        let cubin = Cubin::parse(&bytes).unwrap();
        let calls = Kernel::decode(&cubin, "heap").unwrap().external_calls(&cubin);
        let names = Vec::from_iter(calls.into_iter().map(|it| it.1));
        assert_eq!(names, ["malloc", "vprintf", "malloc", "free"], "{options}");
    }
}
