//! What the tool plans for the kernels of the GPU suite, and what it makes of the marks that their probes would leave.

use std::sync::LazyLock;

use gpuinst_core::testing::Planned;
use gpuinst_core::{Family, Instruction, Limit, Operand};
use xtask::toolkit::Toolkit;

use crate::NanCheck;
use crate::checks::Kind;
use crate::classes::{Classes, Encoding};
use crate::code::Code;
use crate::gaps::Gap;
use crate::history::{History, Made, Visit, pointers};
use crate::marks::{Mark, Marks};
use crate::origins::{Operands, Origins, Tracer};
use crate::runs;
use crate::slow_paths::Formula;
use crate::values::{Values, registers_of};
use crate::watches::{self, Checks, Role, Watch};

static CUBIN: LazyLock<Vec<u8>> = LazyLock::new(|| compiled(""));
static DEBUG_CUBIN: LazyLock<Vec<u8>> = LazyLock::new(|| compiled("-G"));

fn compiled(flags: &str) -> Vec<u8> {
    let program = xtask::workspace_root().join("gpu-suite/programs/specials.cu");
    let (source, flags) =
        (format!("#include \"{}\"", program.display()), format!("-cubin -arch=sm_90 {flags}"));
    Toolkit::find().and_then(|toolkit| toolkit.compile(&source, flags.trim())).unwrap()
}

// As in nan_marks.cuh.
const MADE_PLUS: u8 = 2;
const MADE_MINUS: u8 = 4;
const MADE_NAN: u8 = 1;
const SEEN_NAN: u8 = 1 << 3;
const SEEN_PLUS: u8 = 2 << 3;
const SEEN_MINUS: u8 = 4 << 3;
const SAW_MASK: u8 = 128;

/// A kernel of specials.cu, to which the native engine could apply the plan.
struct Kernel {
    planned: Planned,
    watches: Vec<Watch>,
    checks: Checks,
}

impl Kernel {
    fn new(name: &str) -> Self {
        Self::of(&CUBIN, name)
    }

    fn of(cubin: &[u8], name: &str) -> Self {
        let planned = Planned::new(NanCheck::default(), cubin, name).unwrap();
        let code = Code::new(planned.functions());
        let (watches, checks) = watches::choose(&code, &Values::new(&code));
        Self { watches: watches.all, checks, planned }
    }

    fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.checks.values().flatten().map(|it| &it.kind)
    }

    fn code(&self) -> Code<'_> {
        Code::new(self.planned.functions())
    }

    fn at(&self, id: usize) -> &Instruction {
        self.code().instructions[id]
    }

    /// The opcodes of the watches with such a role.
    fn watched(&self, is_meant: impl Fn(&Role) -> bool) -> Vec<&'static str> {
        self.watches
            .iter()
            .filter(|it| is_meant(&it.role))
            .map(|it| self.at(it.id).opcode().as_str())
            .collect()
    }

    /// What the tool concludes if the watches at the instructions whose opcodes start so have these marks.
    fn trace(&self, marks: &[(&str, u8)]) -> Origins {
        let mark = |watch: &Watch| {
            let meant = marks.iter().filter(|it| self.at(watch.id).opcode().as_str().starts_with(it.0));
            let allowed = if watch.role == Role::Witness { !Classes::ALL.bits() } else { !SAW_MASK };
            Mark(meant.fold(0, |all, it| all | it.1 & allowed))
        };
        Tracer::new(&self.code())
            .trace(&Marks { each: self.watches.iter().map(mark).collect(), ..Marks::default() })
    }

    /// The families of the first causes that it concludes.
    fn causes(&self, marks: &[(&str, u8)]) -> Vec<&'static str> {
        self.trace(marks)
            .all
            .iter()
            .filter(|it| !it.is_downstream)
            .map(|it| self.at(it.id).opcode().family().as_str())
            .collect()
    }
}

#[test]
fn what_is_made_counts_only_if_it_was_stored() {
    let kernel = Kernel::new("product");
    assert_eq!(kernel.causes(&[("FMUL", MADE_PLUS), ("STG", SEEN_PLUS)]), ["FMUL"]);
    assert_eq!(kernel.causes(&[("FMUL", MADE_PLUS)]), [""; 0]);
    assert_eq!(kernel.causes(&[("FMUL", MADE_NAN), ("STG", SEEN_MINUS)]), [""; 0]);
    assert_eq!(kernel.causes(&[("FMUL", SEEN_PLUS), ("STG", SEEN_PLUS)]), [""; 0]);
}

#[test]
fn what_a_selection_drops_is_no_cause_of_the_mask_that_it_stores() {
    let kernel = Kernel::new("masked_product");
    let made = [("FMUL", MADE_MINUS), ("STG", SEEN_MINUS)];
    assert_eq!(kernel.causes(&made), [""; 0]);
    assert_eq!(kernel.causes(&[&made[..], &[("FSEL", SEEN_MINUS)]].concat()), ["FMUL"]);
}

#[test]
fn what_can_only_be_absorbed_is_not_watched() {
    assert!(!Kernel::new("tangent").watched(|_| true).contains(&"MUFU.EX2"));
    for name in ["integers", "work"] {
        assert_eq!(Kernel::new(name).watched(|_| true), [""; 0], "{name}");
    }
}

#[test]
fn a_nan_that_an_overflow_led_to_is_folded_under_it_across_shared_memory() {
    let kernel = Kernel::new("staged");
    let marks = [("FMUL", MADE_PLUS), ("FADD", MADE_NAN), ("STS", SEEN_NAN), ("STG", SEEN_NAN)];
    assert_eq!(kernel.causes(&marks), ["FMUL"]);
    assert_eq!(kernel.trace(&marks).all.len(), 2);
    assert_eq!(kernel.causes(&marks[1..]), ["FADD"]);
    assert_eq!(kernel.trace(&marks[1..]).all[0].operands, Operands::Infinite);
}

#[test]
fn values_are_followed_through_calls_local_memory_and_copies() {
    assert_eq!(Kernel::new("called").causes(&[("FMUL", MADE_PLUS), ("STG", SEEN_PLUS)]), ["FMUL"]);
    let staged = [("F2FP", MADE_PLUS), ("STSM", SEEN_PLUS), ("STG", SEEN_PLUS)];
    assert_eq!(Kernel::new("matrix_store").causes(&staged), ["F2FP"]);
    let (bulk, staged) =
        (Kernel::new("bulk"), [("FMUL", MADE_PLUS), ("STS", SEEN_PLUS), ("UBLKCP", SEEN_PLUS)]);
    assert_eq!(bulk.causes(&staged), ["FMUL"]);
    assert_eq!(bulk.causes(&staged[..2]), [""; 0]);
}

#[test]
fn a_sum_with_the_lowest_half_is_no_cause() {
    let (kernel, made) = (Kernel::new("widened_sum"), [("F2FP", MADE_MINUS), ("STG", SEEN_MINUS)]);
    assert_eq!(kernel.causes(&made), ["F2FP"]);
    assert_eq!(kernel.causes(&[&made[..], &[("FADD", SAW_MASK)]].concat()), [""; 0]);
}

#[test]
fn the_constants_of_library_functions_are_told_from_those_of_masks() {
    let answers = |name| {
        Kernel::new(name)
            .checks
            .into_values()
            .flatten()
            .filter(|it| matches!(it.kind, Kind::Answers(_)))
            .count()
    };
    for name in ["log_of_zero", "wide_log_of_zero", "large_expm1", "modulo_zero", "wide_cosh"] {
        assert_eq!(answers(name), 1, "{name}");
    }
    for name in ["mask", "masked_product", "top_k", "empty_row", "softmax", "mask_by_product"] {
        assert_eq!(answers(name), 0, "{name}");
    }
}

#[test]
fn conversions_to_8_bits_are_recognised_by_what_they_do() {
    // Halfway from each format's largest number to the next that its fraction would give.
    let expected = [
        ("to_e4m3", Some((Encoding::E4m3, (448.0 + 480.0) / 2.0))),
        ("half_to_e4m3", Some((Encoding::E4m3, (448.0 + 480.0) / 2.0))),
        ("to_e5m2", Some((Encoding::E5m2, (57344.0 + 65536.0) / 2.0))),
        ("to_e4m3_fnuz", Some((Encoding::Fnuz, (240.0 + 256.0) / 2.0))),
        ("to_e5m2_fnuz", Some((Encoding::Fnuz, (57344.0 + 65536.0) / 2.0))),
        ("saturated_fnuz", None),
        ("scaled_e4m3", None),
        ("exponent_digit", None),
        ("quantized", None),
        ("to_e3m4", None),
    ];
    for (cubin, store) in [(&CUBIN, "STG"), (&DEBUG_CUBIN, "ST.")] {
        for (name, expected) in expected {
            let kernel = Kernel::of(cubin, name);
            let found = kernel.kinds().filter_map(|kind| match kind {
                Kind::Answers(it) if it.converted.is_some() => Some((it.encoding, it.least.floor())),
                _ => None,
            });
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected), "{name}, {store}");
            let has_gap = kernel.kinds().any(|it| matches!(it, Kind::Misses(Gap::UnknownFormat)));
            assert_eq!(has_gap, name == "to_e3m4", "{name}, {store}");

            let Some((encoding, _)) = expected else { continue };
            let (made, seen) =
                if encoding == Encoding::E5m2 { (MADE_PLUS, SEEN_PLUS) } else { (MADE_NAN, SEEN_NAN) };
            let start = kernel.watched(|role| *role == Role::Conversion)[0];
            let origins = kernel.trace(&[(start, made), (store, seen)]).all;
            assert!(origins.iter().any(|it| it.role == Role::Conversion), "{name}, {store}");
            assert!(kernel.trace(&[(start, made)]).all.is_empty(), "{name}, {store}");
        }
    }
}

#[test]
fn a_remainder_makes_a_nan_at_zero_and_passes_one_on() {
    let (kernel, made) =
        (Kernel::new("modulo_zero"), [("FSEL", MADE_NAN | SEEN_NAN), ("FMUL", SEEN_NAN), ("STG", SEEN_NAN)]);
    assert_eq!(kernel.causes(&made), ["FSEL"]);
    assert_eq!(kernel.causes(&[&made[..], &[("ISETP", SEEN_NAN)]].concat()), [""; 0]);
    for name in ["wide_modulo_zero", "wide_remainder_of_zero"] {
        assert_eq!(
            Kernel::new(name).causes(&[("BRA", MADE_NAN | SEEN_NAN), ("STG", SEEN_NAN)]),
            ["BRA"],
            "{name}"
        );
    }
}

#[test]
fn a_remainder_in_debug_code_is_one_operation() {
    // As the calling convention has them: the registers with the exponents of both arguments.
    for (name, expected) in [("modulo_zero", [4, 5]), ("wide_remainder_of_zero", [5, 7])] {
        let kernel = Kernel::of(&DEBUG_CUBIN, name);
        assert_eq!(kernel.watched(|role| *role == Role::SlowPath(Formula::Remainder)), ["CALL.ABS.NOINC"]);
        let Some(Kind::Calls { operands, result }) =
            kernel.kinds().find(|it| matches!(it, Kind::Calls { .. }))
        else {
            panic!()
        };
        let numbers = operands.iter().chain([result]).flat_map(registers_of).map(|it| it.number());
        assert_eq!(Vec::from_iter(numbers), [expected[0], expected[1], expected[0]]);
        assert_eq!(kernel.causes(&[("CALL", MADE_NAN), ("ST.", SEEN_NAN)]), ["CALL"]);
    }
}

#[test]
fn a_bulk_reduction_is_read_back_after_a_large_addend_or_if_no_store_announces_one() {
    let unannounced = |name| {
        let kernel = Kernel::new(name);
        kernel.kinds().find_map(|it| {
            if let Kind::AddsTile { unannounced, .. } = it { Some(unannounced.clone()) } else { None }
        })
    };
    assert_eq!(unannounced("bulk"), None);
    assert_eq!(unannounced("bulk_float"), Some(vec![]));
    assert_eq!(unannounced("bulk_loaded"), Some(vec![Encoding::F32]));
    assert_eq!(unannounced("bulk_half"), Some(vec![Encoding::F16]));
    assert_eq!(unannounced("tiled_sum"), Some(vec![Encoding::F64, Encoding::F16, Encoding::Bf16]));
    let announces =
        |name| Kernel::new(name).kinds().any(|it| matches!(it, Kind::Stores { is_summed: true, .. }));
    assert_eq!(["bulk", "bulk_float", "tiled_sum"].map(announces), [false, true, true]);

    let kernel = Kernel::new("tiled_sum");
    assert_eq!(kernel.causes(&[("UTMAREDG", MADE_PLUS)]), ["UTMAREDG"]);
    // The tile held an infinity.
    assert_eq!(kernel.causes(&[("UTMAREDG", MADE_PLUS | SEEN_PLUS)]), [""; 0]);
}

/// As in the backward pass of fused attention, the warp has few general registers and many live uniform ones.
#[test]
fn a_warp_with_24_registers_has_its_addends_checked_and_not_its_sums() {
    let source = r#"
        extern "C" __global__ void __launch_bounds__(384, 1) producer(const void *map, float *in, int count) {
          extern __shared__ float tile[];
          if (__shfl_sync(~0u, threadIdx.x / 128, 0)) {
            asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
            tile[threadIdx.x] = in[0] * in[threadIdx.x];
            return;
          }
          asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
          int corners[20], is_elected;
          for (int index = 0; index < 20; ++index) corners[index] = blockIdx.x * (index + count) + blockIdx.y;
          _Pragma("unroll 1") for (int step = 0; step < count; ++step) {
            asm volatile("{.reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p;}" : "=r"(is_elected));
            _Pragma("unroll") for (int &corner : corners) {
              corner = corner * count + step;
              if (is_elected)
                asm volatile("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%0, {0, %1}], [%2];"
                             ::"l"(map), "r"(corner), "r"(unsigned(__cvta_generic_to_shared(tile))) : "memory");
            }
          }
        }"#;
    let cubin = Toolkit::find().and_then(|toolkit| toolkit.compile(source, "-cubin -arch=sm_90a")).unwrap();
    let kernel = Kernel::of(&cubin, "producer");
    assert_eq!(kernel.kinds().filter(|it| matches!(it, Kind::Copies)).count(), 20);
    assert!(
        !kernel.kinds().any(|it| matches!(it, Kind::AddsTile { .. } | Kind::Stores { is_summed: true, .. }))
    );
    assert!(watches::has_unchecked_sums(&kernel.code()));
    let unlimited =
        Toolkit::find().unwrap().compile(&source.replace("setmaxnreg", "// "), "-cubin -arch=sm_90a");
    assert!(!watches::has_unchecked_sums(&Kernel::of(&unlimited.unwrap(), "producer").code()));
}

#[test]
fn a_division_is_watched_only_where_it_calls_its_slow_path() {
    for name in
        ["by_zero", "wide_by_zero", "root", "wide_root", "one_over", "wide_one_over", "wide_inverse_root"]
    {
        assert_eq!(Kernel::new(name).watched(|role| *role != Role::Witness), ["CALL.REL.NOINC"], "{name}");
    }
    // `FCHK` names the dividend and then the divisor.
    let kernel = Kernel::new("by_zero");
    let (code, mut checks) = (kernel.code(), kernel.checks.iter());
    let values = Values::new(&code);
    let check = code.instructions.iter().find(|at| at.family() == Family::FCHK).unwrap();
    let (call, operands) = checks
        .find_map(|(&id, checks)| {
            if let Kind::Calls { operands, .. } = &checks[0].kind { Some((id, operands)) } else { None }
        })
        .unwrap();
    let passed = operands.iter().flat_map(registers_of).filter_map(|register| values.read(call, register));
    assert_eq!(Vec::from_iter(passed), values.operands(check));
}

#[test]
fn an_atomic_sum_is_read_back_only_for_addends_that_can_overflow_it() {
    let kernel = Kernel::new("atomic_float");
    let code = kernel.code();
    let runs = runs::of(&code, &Values::new(&code), code.blocks[0].ids.clone(), &kernel.checks);
    let [Limit::MagnitudeBelow(limit)] = Vec::from_iter(runs[0].bounds().iter().map(|it| it.limit))[..]
    else {
        panic!()
    };
    assert_eq!(f32::MAX + (limit as f32).next_down(), f32::MAX);
    assert_eq!(f32::MAX + limit as f32, f32::INFINITY);

    let made = kernel.watches.iter().map(|it| Mark(if it.role == Role::Witness { 0 } else { MADE_PLUS }));
    let mut marks = Marks { each: made.collect(), ..Marks::default() };
    assert_eq!(Tracer::new(&code).trace(&marks).all.len(), 1);
    // Another thread has added an infinity.
    marks.each[0] = Mark(SEEN_PLUS);
    assert_eq!(Tracer::new(&code).trace(&marks).all.len(), 0);
}

#[test]
fn masked_scores_keep_a_softmax_on_its_fast_path() {
    let kernel = Kernel::new("softmax");
    let code = kernel.code();
    let negates = |at: &&&Instruction| {
        at.operands().iter().any(|it| matches!(it, Operand::Register(it) if it.sign.negated))
    };
    let difference =
        code.instructions.iter().filter(|at| at.family() == Family::FADD).find(negates).unwrap().id();
    let runs = runs::of(
        &code,
        &Values::new(&code),
        code.blocks[code.block_of(difference)].ids.clone(),
        &kernel.checks,
    );
    let limits = Vec::from_iter(
        runs.iter().find(|run| run.ids.start == difference).unwrap().bounds().iter().map(|it| it.limit),
    );
    // The score has only an upper limit, and the maximum only a lower one.
    assert!(
        matches!(limits[..], [Limit::Below(_), Limit::Above(_)] | [Limit::Above(_), Limit::Below(_)]),
        "{limits:?}"
    );
}

#[test]
fn the_kernels_of_the_corpus_can_be_planned() {
    for file in ["arithmetic", "matrix", "control_debug"] {
        let cubin = std::fs::read(xtask::corpus::cubin(file).unwrap()).unwrap();
        let names =
            Vec::from_iter(gpuinst_sass::Cubin::parse(&cubin).unwrap().kernel_names().map(String::from));
        assert!(!names.is_empty());
        names.iter().for_each(|name| drop(Planned::new(NanCheck::default(), &cubin, name).unwrap()));
    }
}

const BUFFERS: [u64; 4] = [0x7f00_0000_0000, 0x7f00_0010_0000, 0x7f00_0020_0000, 0x7f00_0030_0000];
const FROM_INFINITY: Made = Made { operands: Operands::Infinite, zeros: None };

/// A launch that reads one of the buffers, and writes `classes` into another.
fn visit(from: usize, to: usize, classes: Classes) -> Visit {
    let arguments = [
        BUFFERS[from].to_le_bytes().to_vec(),
        100_u32.to_le_bytes().to_vec(),
        BUFFERS[to].to_le_bytes().to_vec(),
    ];
    Visit::new(pointers(&arguments), classes, [BUFFERS[to] + 40; 2], false)
}

/// One in which the logarithm of 7 zeros went from buffer 0 to buffer 1.
fn after_logarithm() -> History {
    let (mut history, launch) = (History::default(), visit(0, 1, Classes::MINUS));
    let cause = history.add_cause(&launch, Made { operands: Operands::Finite, zeros: Some(7) });
    history.write(&launch, Some(cause));
    history
}

#[test]
fn a_nan_from_infinities_is_an_effect_only_of_what_its_launch_has_read() {
    let mut history = after_logarithm();
    assert_eq!(history.cause_of(&visit(1, 2, Classes::NAN), FROM_INFINITY), Some(0));
    assert_eq!(history.cause_of(&visit(3, 2, Classes::NAN), FROM_INFINITY), None);
    assert_eq!(
        history.cause_of(&visit(3, 1, Classes::NAN), FROM_INFINITY),
        None,
        "it only overwrites the buffer"
    );

    history.copy(&visit(1, 3, Classes::NONE));
    assert_eq!(history.cause_of(&visit(3, 2, Classes::NAN), FROM_INFINITY), Some(0));
    // A mask takes the buffer's place.
    history.write(&visit(0, 1, Classes::MINUS), None);
    assert_eq!(history.cause_of(&visit(1, 2, Classes::NAN), FROM_INFINITY), None);
}

#[test]
fn a_division_by_the_same_zeros_is_the_same_bug() {
    let mut history = after_logarithm();
    let cause_of = |history: &History, from, zeros| {
        history.cause_of(&visit(from, 2, Classes::NAN), Made { operands: Operands::Finite, zeros })
    };
    assert_eq!(cause_of(&history, 0, Some(7)), None, "nothing has used the logarithm");
    history.spread(0);
    assert_eq!(cause_of(&history, 0, Some(7)), Some(0));
    assert_eq!(
        [cause_of(&history, 0, Some(8)), cause_of(&history, 3, Some(7)), cause_of(&history, 0, None)],
        [None; 3]
    );
}
