//! The facts of each architecture. `docs/gpus.md` says where they come from.

use super::description::{Arch, DynamicShared, Features};
use super::encoding::Generation;
use super::layout::parameters_at;
use super::table::LazyTable;
use super::timing::Timing;
use crate::types::Family::{self, *};

macro_rules! table {
    ($file:literal, $generation:ident) => {{
        static TABLE: LazyTable =
            LazyTable::new(include_str!(concat!("tables/", $file)), Generation::$generation.uniform_bits());
        &TABLE
    }};
}

const FP64: &[Family] = &[DADD, DFMA, DMUL, DSETP];

#[rustfmt::skip]
const FIXED: &[Family] = &[
    BMSK, BRA, BRX, BRXU, CALL, CS2R, ELECT, F2FP, F2IP, FADD, FADD2, FFMA, FFMA2, FHADD, FHFMA, FMNMX, FMNMX3, FMUL, FMUL2,
    FSEL, FSET, FSETP, HADD2, HFMA2, HMNMX2, HMUL2, HSET2, HSETP2, I2FP, I2I, I2IP, IABS, IADD, IADD3, IDP,
    IMAD, IMNMX, IMUL, ISETP, LEA, LEPC, LOP3, MOV, NANOSLEEP, P2R, PLOP3, PRMT, R2P, RET, RPCMOV, SEL, SGXT, SHF,
    UBMSK, UBREV, UFLO, UIADD3, UIMAD, UISETP, ULDC, ULEA, ULOP3, UMOV, UP2UR, UPLOP3, UPOPC, UPRMT,
    UR2UP, USEL, USGXT, USHF, VABSDIFF, VABSDIFF4, VHMNMX, VIADD, VIADDMNMX, VIMNMX, VIMNMX3, VOTE, VOTEU,
    WARPSYNC,
];

/// Blackwell's further uniform arithmetic.
#[rustfmt::skip]
const UNIFORM: &[Family] = &[
    UF2F, UF2FP, UF2I, UFRND, UI2F, UFADD, UFFMA, UFMNMX, UFMUL, UFSEL, UFSET, UFSETP, UI2FP, UIABS, UIMNMX, UVIADD, UVIMNMX,
];

#[rustfmt::skip]
const QUEUED: &[Family] = &[
    ATOM, ATOMG, ATOMS, B2R, BAR, BMOV, BREV, DMMA, F2F, F2I, FCHK, FLO, FRND, I2F, LD, LDC, LDCU, LDG, LDGSTS,
    LDL, LDS, LDSM, LDTM, MATCH, MOVM, MUFU, POPC, QSPC, RED, REDAS, REDG, REDUX, S2R, S2UR, SHFL, ST, STAS, STG,
    STL, STS, STSM, STTM, SUATOM, SULD, SURED, SUST, SYNCS, TEX, TLD, TLD4, TXD, TXQ, UBLKCP, UBLKPF, UBLKRED,
    UTMACCTL, UTMALDG, UTMAPF, UTMAREDG, UTMASTG,
];

/// None is shorter than the least distance that ptxas leaves.
const HOPPER_TIMING: Timing = Timing {
    fixed: &[FIXED, FP64, &[R2UR]],
    queued: &[QUEUED],
    matrices: &[BMMA, HMMA, IMMA, QMMA],
    matrix: 64,
    program: 13,
    scoreboard: 2,
    probe: 10,
    general: 6,
    wide: 10,
    code_address: 13,
    predicate: 13,
    chained_compare: 5,
    uniform: 6,
    uniform_to_any: 12,
    to_uniform: 13,
    overwrite: 2,
    branch: 5,
    barrier: 2,
};

const AMPERE_TIMING: Timing = Timing { fixed: &[FIXED], queued: &[QUEUED, FP64, &[R2UR]], ..HOPPER_TIMING };

/// An `mma` has a fixed latency on some of these GPUs, and goes through a queue on those without tensor cores.
const TURING_TIMING: Timing = Timing {
    queued: &[QUEUED, FP64, &[R2UR, BMMA, HMMA, IMMA]],
    program: 14,
    probe: 12,
    general: 8,
    predicate: 14,
    ..AMPERE_TIMING
};

/// Mesa's compiler needs one cycle more on sm_120 than ptxas leaves, so each figure has one.
const BLACKWELL_TIMING: Timing = Timing {
    fixed: &[FIXED, UNIFORM, &[R2UR]],
    queued: &[QUEUED, FP64],
    program: 14,
    probe: 11,
    general: 7,
    wide: 11,
    code_address: 14,
    predicate: 14,
    chained_compare: 6,
    uniform: 7,
    uniform_to_any: 13,
    to_uniform: 14,
    overwrite: 3,
    ..HOPPER_TIMING
};

const HOPPER_FEATURES: Features = Features {
    elect: true,
    branch_if_any: true,
    branch_if_uniform: true,
    return_address: true,
    bf16_comparison: true,
    constant_operands: true,
    bank_handles: true,
    splits_idle_loads: true,
    clears_barriers: false,
    shares_stack_pointer: true,
    longest_loop: None,
};

const AMPERE_FEATURES: Features = Features {
    elect: false,
    branch_if_any: false,
    return_address: false,
    bf16_comparison: false,
    bank_handles: false,
    splits_idle_loads: false,
    longest_loop: Some(255),
    ..HOPPER_FEATURES
};

pub(super) const SM90: Arch = Arch {
    number: 90,
    probes_of: 90,
    is_tried: true,
    models: &["H100", "H200", "H800", "H20", "GH200"],
    table: table!("sm90.txt", Hopper),
    generation: Generation::Hopper,
    branches: &Generation::Hopper,
    operands: &Generation::Hopper,
    features: HOPPER_FEATURES,
    timing: HOPPER_TIMING,
    uniform_registers: 63,
    registers_per_scheduler: 512,
    warps_per_scheduler: 16,
    dynamic_shared: DynamicShared { at: 0x2c, per_cluster_size: 0 },
    parameters_at: parameters_at(90),
    stack_pointer_at: 0x28,
    user_bank_address_at: 0xd0,
    call_relocation: 75,
};

/// sm_90 with every sequence that the others need in place of its own, so that those can be run on it.
pub(super) const SM90_PORTABLE: Arch = Arch {
    features: Features {
        constant_operands: false,
        bank_handles: true,
        shares_stack_pointer: false,
        longest_loop: Some(32),
        ..SM75.features
    },
    ..SM90
};

pub(super) const SM80: Arch = Arch {
    number: 80,
    probes_of: 80,
    is_tried: false,
    models: &[],
    table: table!("sm80.txt", Ampere),
    generation: Generation::Ampere,
    branches: &Generation::Ampere,
    operands: &Generation::Ampere,
    features: AMPERE_FEATURES,
    timing: AMPERE_TIMING,
    parameters_at: parameters_at(80),
    user_bank_address_at: 0x50,
    call_relocation: 58,
    ..SM90
};

pub(super) const SM86: Arch =
    Arch { number: 86, table: table!("sm86.txt", Ampere), warps_per_scheduler: 12, ..SM80 };

pub(super) const SM89: Arch = Arch { number: 89, table: table!("sm89.txt", Ampere), ..SM86 };

pub(super) const SM75: Arch = Arch {
    number: 75,
    probes_of: 75,
    table: table!("sm75.txt", Turing),
    generation: Generation::Turing,
    branches: &Generation::Turing,
    operands: &Generation::Turing,
    features: Features {
        branch_if_uniform: false,
        clears_barriers: true,
        longest_loop: None,
        ..AMPERE_FEATURES
    },
    timing: TURING_TIMING,
    warps_per_scheduler: 8,
    ..SM80
};

pub(super) const SM100: Arch = Arch {
    number: 100,
    probes_of: 100,
    is_tried: false,
    models: &[],
    table: table!("sm100.txt", Blackwell),
    generation: Generation::Blackwell,
    branches: &Generation::Blackwell,
    operands: &Generation::Blackwell,
    features: Features {
        constant_operands: false,
        bank_handles: false,
        splits_idle_loads: false,
        ..HOPPER_FEATURES
    },
    timing: Timing { fixed: &[FIXED, UNIFORM, FP64, &[R2UR]], queued: &[QUEUED], ..BLACKWELL_TIMING },
    // ptxas keeps `UR79` for passing results, and nvdisasm draws no life range for it.
    uniform_registers: 79,
    dynamic_shared: DynamicShared { at: 0x2ac, per_cluster_size: -0xa0 },
    parameters_at: parameters_at(100),
    stack_pointer_at: 0x37c,
    user_bank_address_at: 0x120,
    ..SM90
};

pub(super) const SM103: Arch = Arch {
    number: 103,
    probes_of: 103,
    table: table!("sm103.txt", Blackwell),
    timing: BLACKWELL_TIMING,
    ..SM100
};

pub(super) const SM120: Arch = Arch {
    number: 120,
    probes_of: 120,
    table: table!("sm120.txt", Blackwell),
    warps_per_scheduler: 12,
    ..SM103
};

/// nvdisasm reads every word as it does for sm_120.
pub(super) const SM121: Arch = Arch { number: 121, ..SM120 };
