//! How far apart two instructions that share a register must issue, on the corpus's architecture.
//!
//! The classes and most figures are those that Mesa's compiler NAK has for Ampere, in
//! `src/nouveau/compiler/nak/sm80_instr_latencies.rs`. They are the least distances that ptxas leaves on sm_90 too.
//! The figures for FP64 and `R2UR`, the queues, and what differs on other architectures are from ptxas's code alone.

use gpuinst_sass::{Control, Register, RegisterSet};
use once_cell::sync::Lazy;

use super::program::Step;

pub static ARCHITECTURE: Lazy<u32> = Lazy::new(xtask::corpus::architecture);

/// No fixed latency is longer.
pub const HORIZON: u32 = 32;
/// A wait sees a scoreboard this many cycles after it was taken.
pub const SCOREBOARD_DELAY: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    Alu,
    Fma,
    /// `IMAD.WIDE` and `IMAD.HI`. They read and write the halves of a pair two cycles apart.
    Wide,
    Half,
    /// FP64, and `HFMA2.MMA`.
    Double,
    /// `mma`.
    Matrix,
    /// `wgmma`, which has its general registers until a `WARPGROUP.DEPBAR`.
    GroupMatrix,
    /// `CS2R`, `LEPC` and `RPCMOV`.
    Dispatch,
    Uniform,
    /// `UMOV`, `ULDC`, `VOTEU` and `ELECT`, which write sooner than other uniform instructions.
    UniformMove,
    /// `R2UR`.
    ToUniform,
    /// Branches and barriers.
    Flow,
    /// All that takes a time which only a scoreboard can tell.
    Queued,
}

fn is_among(family: &str, names: &str) -> bool {
    names.split_whitespace().any(|name| name == family)
}

impl Pipe {
    pub fn of(opcode: &str, family: &str) -> Self {
        const FAMILIES: [(Pipe, &str); 10] = [
            (
                Pipe::Alu,
                "BMSK F2FP F2IP FMNMX FSEL FSET FSETP I2FP I2I I2IP IABS FMNMX3 IADD IADD3 IMNMX ISETP LEA LOP3 MOV P2R PLOP3 PRMT \
                 R2P SEL SGXT SHF VABSDIFF VABSDIFF4 VIADDMNMX VIMNMX VIMNMX3 VOTE",
            ),
            (Pipe::Fma, "FADD FADD2 FFMA FFMA2 FMUL FMUL2 FSWZADD IDP IMAD VIADD"),
            (Pipe::Half, "HADD2 HFMA2 HMNMX2 HMUL2 HSET2 HSETP2 VHMNMX"),
            (Pipe::Double, "DADD DFMA DMUL DSETP"),
            (Pipe::Matrix, "BMMA HMMA IMMA QMMA"),
            (Pipe::Dispatch, "CS2R LEPC RPCMOV"),
            (
                Pipe::Uniform,
                "UBMSK UBREV UFLO UIADD3 UIMAD UISETP ULEA ULOP3 UP2UR UPLOP3 UPOPC UPRMT UR2UP USEL USGXT USHF \
                 UF2F UF2FP UF2I UFRND UI2F UFADD UFFMA UFMNMX UFMUL UFSEL UFSET UFSETP UI2FP UIABS UIMNMX UVIADD UVIMNMX",
            ),
            (Pipe::UniformMove, "ELECT ULDC UMOV VOTEU"),
            (Pipe::ToUniform, "CREDUX R2UR"),
            (
                Pipe::Flow,
                "BPT BRA BREAK BRX BRXU BSSY BSYNC CALL DEPBAR ENDCOLLECTIVE EXIT NANOSLEEP NOP RET WARPSYNC YIELD",
            ),
        ];
        match family {
            "DADD" | "DFMA" | "DMUL" | "DSETP" if !matches!(*ARCHITECTURE, 90 | 100) => Self::Queued,
            "R2UR" if *ARCHITECTURE < 90 => Self::Queued,
            "BMMA" | "HMMA" | "IMMA" if *ARCHITECTURE == 75 => Self::Queued,
            "IMAD" if opcode.contains(".WIDE") || opcode.contains(".HI") => Self::Wide,
            "HFMA2" if opcode.contains(".MMA") => Self::Double,
            "CS2R" if opcode.contains(".32") => Self::Alu,
            _ if family.ends_with("GMMA") => Self::GroupMatrix,
            _ => FAMILIES.iter().find(|(_, names)| is_among(family, names)).map_or(Self::Queued, |it| it.0),
        }
    }
}

/// The cycles for which an instruction holds the warp, whatever its stall. `ERRBAR` waits for the fence before it.
pub fn least_stall(family: &str) -> u8 {
    match family {
        "ERRBAR" if *ARCHITECTURE == 75 => 7,
        "USETMAXREG" if *ARCHITECTURE == 103 => 2,
        _ => 1,
    }
}

/// Instructions of one queue read their registers in the order in which they issue.
pub fn read_queue(family: &'static str) -> &'static str {
    const QUEUES: [&str; 7] = [
        "LDTM STTM",
        "DADD DFMA DMMA DMUL DSETP",
        "BMMA HMMA IMMA",
        "BREV F2F F2I FCHK FLO FRND I2F MUFU POPC",
        "ATOM ATOMG ATOMS LD LDG LDGMC LDGSTS LDL LDS LDSM MATCH MOVM QSPC RED REDAS REDG REDUX SHFL ST STAS STG STL STS STSM",
        "S2UR UBLKCP UBLKPF UBLKRED UTMACCTL UTMALDG UTMAPF UTMAREDG UTMASTG",
        "SUATOM SULD SURED SUST TEX TLD TLD4 TXD TXQ",
    ];
    QUEUES.into_iter().find(|names| is_among(family, names)).unwrap_or(family)
}

/// Those of one queue write their results in that order. `None` if any other may overtake it.
pub fn write_queue(family: &str) -> Option<&'static str> {
    const QUEUES: [&str; 10] = [
        "LDTM",
        "DADD DFMA DMUL DSETP",
        "BMMA HMMA IMMA",
        "LDCU",
        "BREV F2F F2I FCHK FLO FRND I2F MUFU POPC",
        "ATOMS LDS LDSM MOVM SHFL",
        "LDC",
        "S2R S2UR",
        "SYNCS",
        "TEX TLD TLD4 TXD TXQ",
    ];
    QUEUES.into_iter().find(|names| is_among(family, names))
}

impl Step {
    /// What it may read long after it issues. Only bulk copies and the like read uniform registers so late.
    pub fn late_reads(&self) -> RegisterSet {
        let is_uniform = self.family.starts_with('U') && self.family != "UGETNEXTWORKID";
        self.reads.iter().filter(|it| !it.is_predicate() && it.is_uniform() == is_uniform).collect()
    }

    /// Whether it has a fixed latency on some GPUs that run its code, and goes through a queue on others.
    fn is_redirected(&self) -> bool {
        self.pipe == Pipe::Queued && is_among(self.family, "BMMA DADD DFMA DMUL DSETP HMMA IMMA")
    }

    /// On sm_75 a barrier goes through the queue of loads and stores, so those before it have read their registers.
    pub fn drains_queue_of(&self, earlier: &Self) -> bool {
        *ARCHITECTURE == 75 && self.family == "BAR" && earlier.read_queue.contains("STS")
    }

    fn makes_an_address(&self) -> bool {
        ["LD", "ST", "ATOM", "RED", "SHFL", "BAR", "QSPC", "MOVM", "CCTL"]
            .iter()
            .any(|it| self.family.starts_with(it))
            && !matches!(self.family, "LDC" | "REDUX" | "STTM")
    }

    /// The cycles of a warp's matrix operation: the small shapes take one pass, and the others two.
    fn matrix_latency(&self) -> u32 {
        let is_small = ["HMMA.1688.F16", "HMMA.1684", "IMMA.16816", "IMMA.88", "BMMA.88", "BMMA.168128"];
        let is_small =
            is_small.iter().any(|it| self.opcode.starts_with(it)) || self.opcode == "HMMA.1688.F32";
        if is_small {
            16
        } else if *ARCHITECTURE >= 100 {
            19
        } else {
            24
        }
    }
}

/// How many cycles before the rest of its result `writer` writes `register`.
fn early(writer: &Step, register: Register) -> u32 {
    if *ARCHITECTURE >= 90 && writer.opcode.starts_with("IMAD.WIDE") && register.number().is_multiple_of(2) {
        2
    } else {
        0
    }
}

/// From sm_120 on, some simple instructions run in either of two pipes.
fn may_change_pipes(writer: &Step, reader: &Step) -> bool {
    const PAIRS: [(&str, &str); 6] = [
        ("FMNMX", "FMNMX"),
        ("IADD IADD3 LOP3 MOV SHF", "ISETP"),
        ("IADD IADD3", "MOV"),
        ("MOV SEL", "IADD3"),
        ("IADD3 ISETP", "P2R SEL"),
        ("VOTE", "LOP3"),
    ];
    *ARCHITECTURE >= 120
        && reader.opcode != "MOV.64"
        && (writer.family == "MOV" && reader.opcode == "IADD.64"
            || PAIRS.iter().any(|it| is_among(writer.family, it.0) && is_among(reader.family, it.1)))
}

/// From `writer`, which has a fixed latency, to a `reader` of `register`.
pub fn read_after_write(writer: &Step, reader: &Step, register: Register) -> u32 {
    use Pipe::*;
    let is_guard = reader.guard.is_some_and(|guard| guard.predicate == register);
    let in_one_pipe = (writer.pipe == reader.pipe
        || matches!((writer.pipe, reader.pipe), (Fma | Wide, Fma | Wide)))
        && !may_change_pipes(writer, reader);
    let is_slow = writer.pipe == Double || writer.family == "ISETP" && writer.opcode.contains("64");
    let to_guard = if *ARCHITECTURE == 75 { 12 } else { 13 } + u32::from(is_slow);
    match register {
        Register::General(_) => {
            let whole = match (writer.pipe, reader.pipe) {
                (Matrix, Queued | Flow | ToUniform) => writer.matrix_latency() - 2,
                (Matrix, _) => writer.matrix_latency(),
                (Double, Double) if writer.family == "HFMA2" || reader.family == "HFMA2" => 6,
                (Double, Double) => 8,
                (Double, Queued | Flow | ToUniform) => 6 + u32::from(reader.makes_an_address()),
                (Double, _) => 10,
                (_, Matrix) => 7,
                (_, Queued) if writer.opcode == "IADD.64" && reader.makes_an_address() => 6,
                _ if writer.opcode == "IADD.64" && (reader.pipe == Wide || reader.family == "ISETP") => 6,
                (Wide, Queued) if *ARCHITECTURE >= 120 && reader.family == "MATCH" => 7,
                _ if reader.is_redirected()
                    || *ARCHITECTURE == 75 && reader.pipe == Queued && !reader.makes_an_address() =>
                {
                    6
                }
                (Dispatch, Queued) if *ARCHITECTURE != 90 => 4 + u32::from(reader.makes_an_address()),
                (Dispatch, _) | (_, Double) => 6,
                (Alu | Fma | Wide, Queued) if *ARCHITECTURE == 75 && reader.makes_an_address() => {
                    7 + u32::from(reader.family != "ST" || writer.pipe != Alu)
                }
                (_, Queued | Flow | ToUniform | GroupMatrix) => 4 + u32::from(reader.makes_an_address()),
                (Wide, Wide) => return 4,
                (Half, Half) => 4 + u32::from(writer.family != reader.family),
                _ => 5 - u32::from(in_one_pipe),
            };
            let is_late = *ARCHITECTURE >= 90 && reader.upper_addend == Some(register);
            (whole - early(writer, register).max(2 * u32::from(is_late))).max(2)
        }
        Register::Predicate(_) => match (writer.pipe, reader.pipe) {
            _ if is_guard || reader.family == "VOTE" => to_guard,
            (Double, Alu | Fma | Wide | Half | Double) => 6,
            (ToUniform, Alu) => 8,
            (Half, Alu) if *ARCHITECTURE >= 120 => 4,
            (UniformMove, Alu) => 4,
            (_, Alu | Fma | Wide | Half) => 5 - u32::from(in_one_pipe),
            _ => to_guard,
        },
        Register::Uniform(_) => {
            let after_arithmetic = match reader.pipe {
                _ if reader.is_bindless || reader.family == "ULDC" => 12,
                Uniform => 4,
                UniformMove => 7,
                Queued | GroupMatrix | Double => 9,
                Flow if *ARCHITECTURE == 75 && reader.family == "BRXU" => 9,
                Flow => 10,
                _ => 6,
            };
            match writer.pipe {
                ToUniform => 13,
                UniformMove => u32::saturating_sub(after_arithmetic, 7).max(2),
                _ => after_arithmetic,
            }
        }
        Register::UniformPredicate(_) => {
            let after_arithmetic = match reader.pipe {
                _ if reader.control != Control::Next => 9,
                _ if is_guard => 11,
                Uniform => 4,
                Alu => 6,
                _ => 11,
            };
            if writer.pipe == UniformMove {
                u32::saturating_sub(after_arithmetic, 6)
            } else {
                after_arithmetic
            }
        }
    }
}

/// From `first`, which has a fixed latency, to a `second` that writes `register` too.
pub fn write_after_write(first: &Step, second: &Step, register: Register) -> u32 {
    use Pipe::*;
    let may_keep = second.reads.contains(register) || first.guard.is_some() || second.guard.is_some();
    match (first.pipe, second.pipe) {
        _ if second.is_redirected() => 1,
        (Matrix, _) => first.matrix_latency() - 8,
        (Double, Queued) if may_keep && !register.is_predicate() => 10,
        (Alu | Fma | Half | Wide, Queued) if may_keep && !register.is_predicate() => {
            6 - early(first, register)
        }
        (Double, Double | Queued) => 1,
        (Double, _) => 3 - u32::from(register.is_predicate()),
        (UniformMove, ToUniform) if *ARCHITECTURE >= 100 => 1,
        (ToUniform, Uniform | UniformMove) if *ARCHITECTURE >= 100 && register.is_uniform() => 9,
        (Uniform, UniformMove) => 7,
        (Uniform | UniformMove, ToUniform | Queued) if register.is_uniform() => 4,
        (ToUniform, Uniform | UniformMove) if register.is_uniform() => 13,
        (Alu | Fma | Wide, Half | Double | ToUniform | Queued) if register.is_predicate() => 2,
        _ => 1,
    }
}

/// From `reader`, which has a fixed latency, to a `writer` of `register`.
pub fn write_after_read(reader: &Step, writer: &Step, register: Register) -> u32 {
    use Pipe::*;
    match (register, reader.pipe, writer.pipe) {
        _ if writer.is_redirected() => 1,
        (Register::General(_), Alu | Fma | Wide | Half, Queued | Matrix) => 2,
        (Register::Uniform(_), Uniform, UniformMove) => 3,
        (Register::UniformPredicate(_), Uniform | Alu, UniformMove) if *ARCHITECTURE < 100 => 2,
        _ => 1,
    }
}
