//! The rules for registers, latencies and parameters.

use super::word::Word;
use crate::Opcode;

/// Cycles between writing a predicate and using it as a guard.
pub const PREDICATE_LATENCY: u8 = 13;
/// Cycles between an integer operation, uniform or not, and one of its kind that uses the result.
pub const INTEGER_LATENCY: u8 = 6;
/// Cycles between a uniform operation and a per-thread one that uses the result.
pub const UNIFORM_TO_THREAD_LATENCY: u8 = 12;

pub const PREDICATES: u8 = 7;
pub const UNIFORM_REGISTERS: u8 = 63;
/// ptxas starts at `UR4`, so these survive a call into code that we do not see.
pub const UNALLOCATED_UNIFORM_REGISTERS: u8 = 4;
/// The hardware keeps the last two of a kernel's registers for itself.
pub const RESERVED_REGISTERS: u32 = 2;
pub const STACK_POINTER: u8 = 1;
/// The driver's functions take their arguments and their return address below this register.
pub const SYSTEM_CALL_REGISTERS: u8 = 24;

/// Where the parameters start in constant bank 0.
pub const PARAMETER_BASE: u32 = 0x210;
/// Parameters beyond this size need the second kind of record.
pub const SMALL_PARAMETER_LIMIT: u32 = 4096;

/// The register count that a kernel can grow to while as many of its blocks fit on an SM as before.
pub fn free_register_count(count: u32) -> u32 {
    count.next_multiple_of(8).clamp(32, 255)
}

/// Whether the word is `LDC R1, c[0x0][0x28]`, with which a compiled kernel starts.
pub fn loads_stack_pointer(word: Word) -> bool {
    word.get(0, 64) == 0x0000_0a00_ff01_7b82
}

/// The register count that a warp is left with, if this instruction gives registers away.
pub fn register_count_after(word: Word, opcode: Opcode) -> Option<u32> {
    let gives_away = changes_register_count(opcode) && opcode.modifiers().any(|name| name == "DEALLOC");
    gives_away.then(|| word.get(32, 10) as u32)
}

pub fn changes_register_count(opcode: Opcode) -> bool {
    opcode.family().as_str() == "USETMAXREG"
}

/// Whether the instruction goes through a queue, and so can signal any scoreboard that it is given.
#[rustfmt::skip]
pub fn takes_scoreboards(opcode: Opcode) -> bool {
    matches!(
        opcode.family().as_str(),
        "ATOM" | "ATOMG" | "ATOMS" | "F2F" | "F2I" | "FLO" | "I2F" | "LD" | "LDC" | "LDG" | "LDGSTS" | "LDL"
            | "LDS" | "LDSM" | "MUFU" | "POPC" | "REDG" | "SHFL" | "ST" | "STG" | "STL" | "STS" | "STSM"
    )
}

/// Whether the instruction keeps its registers until a later `WARPGROUP.DEPBAR`, as `wgmma` does.
pub fn outlasts_scoreboards(opcode: Opcode) -> bool {
    opcode.family().as_str().ends_with("GMMA")
}

/// Whether the instruction reads its registers as it issues and has written its results within
/// [`PREDICATE_LATENCY`] cycles. Any other may do either much later, with or without a scoreboard.
pub fn is_prompt(word: Word, opcode: Opcode) -> bool {
    #[rustfmt::skip]
    let by_kind = matches!(
        opcode.family().as_str(),
        "BMSK" | "CS2R" | "DADD" | "DFMA" | "DMUL" | "ELECT" | "F2FP" | "F2IP" | "FADD" | "FFMA" | "FMNMX"
            | "FMUL" | "FSEL" | "FSET" | "FSETP" | "HADD2" | "HFMA2" | "HMNMX2" | "HMUL2" | "HSET2" | "HSETP2"
            | "I2FP" | "I2I" | "I2IP" | "IABS" | "IADD3" | "IDP" | "IMAD" | "IMNMX" | "ISETP" | "LEA" | "LEPC"
            | "LOP3" | "MOV" | "P2R" | "PLOP3" | "PRMT" | "R2P" | "SEL" | "SGXT" | "SHF" | "VABSDIFF"
            | "VABSDIFF4" | "VIADD" | "VIADDMNMX" | "VIMNMX" | "VIMNMX3" | "VOTE"
    );
    by_kind && word.write_scoreboard().is_none() && word.read_scoreboard().is_none()
}
