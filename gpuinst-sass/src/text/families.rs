//! Which opcodes are known, and which of their operands they write.

use once_cell::sync::Lazy;
use rustc_hash::FxHashMap;

use super::syntax::{Statement, Term};

/// Which of the first operands a family writes.
#[derive(Clone, Copy)]
enum Results {
    Nothing,
    /// So many predicates.
    Predicates(usize),
    /// So many operands that are no predicates, with the predicates before and right after them.
    Values(usize),
}

const FAMILIES: [(Results, &str); 5] = [
    (
        Results::Nothing,
        "ACQBULK ACQSHMINIT ARRIVES BAR BPT BRA BREAK BRX BRXU BSSY BSYNC CALL CCTL CCTLL CCTLT CGAERRBAR DEPBAR \
         ENDCOLLECTIVE ERRBAR EXIT FENCE JMP JMX JMXU KILL LDGDEPBAR LDGSTS MEMBAR NANOSLEEP NOP PMTRIG PREEXIT \
         R2B RED REDAS REDG RET RTT SETCTAID SETLMEMBASE ST STAS STG STL STS STSM SURED SUST UBLKCP UBLKPF \
         UBLKRED UCGABAR_ARV UCGABAR_WAIT USETSHMSZ UTMACCTL UTMACMDFLUSH UTMALDG UTMAPF UTMAREDG UTMASTG \
         WARPGROUP WARPGROUPSET WARPSYNC YIELD",
    ),
    (Results::Predicates(1), "FCHK USETMAXREG"),
    (Results::Predicates(2), "DSETP FSETP HSETP2 ISETP PLOP3 UFSETP UISETP UPLOP3"),
    (
        Results::Values(1),
        "ATOM ATOMG ATOMS B2R BGMMA BMMA BMOV BMSK BREV CREDUX CS2R CS2UR DADD DFMA DMMA DMUL ELECT F2F F2FP F2I \
         F2IP FADD FADD2 FFMA FFMA2 FLO FMNMX FMNMX3 FMUL FMUL2 FRND FSEL FSET FSWZADD GETLMEMBASE HADD2 HFMA2 \
         HGMMA HMMA HMNMX2 HMUL2 HSET2 I2F I2FP I2I I2IP IABS IADD IADD3 IDP IGMMA IMAD IMMA IMNMX LD LDC LDCU \
         LDG LDGMC LDL LDS LDSM LEA LEPC LOP3 MATCH MOV MOVM MUFU P2R POPC PRMT QGMMA QMMA QSPC R2P R2UR REDUX \
         RPCMOV S2R S2UR SEL SGXT SHF SHFL SUATOM SULD SUQUERY SYNCS UBMSK UBREV UCLEA UF2F UF2FP UF2I UFADD \
         UFFMA UFLO UFMNMX UFMUL UFRND UFSEL UI2F UI2FP UIABS UIADD3 UIMAD UIMNMX ULDC ULEA ULEPC ULOP3 UMOV \
         UP2UR UPOPC UPRMT UR2UP USEL USGXT USHF UVIADD UVIMNMX VABSDIFF VABSDIFF4 VHMNMX VIADD VIADDMNMX VIMNMX \
         VIMNMX3 VOTE VOTEU",
    ),
    (Results::Values(2), "TEX TLD TLD4 TMML TXD TXQ"),
];

static RESULTS: Lazy<FxHashMap<&str, Results>> = Lazy::new(|| {
    FAMILIES.iter().flat_map(|&(results, names)| names.split(' ').map(move |name| (name, results))).collect()
});

impl Statement {
    /// How many of the first operands it writes, or `None` if its opcode is not known.
    pub(super) fn result_count(&self) -> Option<usize> {
        let predicates =
            |from: usize| self.terms.iter().skip(from).take_while(|term| term.is_predicate()).count();
        // Block scaling adds operands whose widths are not known.
        if self.family() == "QMMA" && self.has("SF") {
            return None;
        }
        let leading = predicates(0);
        let values = match (*RESULTS.get(self.family())?, self.family()) {
            (Results::Nothing, _) => return Some(0),
            (Results::Predicates(count), _) => return Some(count.min(leading)),
            // Their source is a predicate too.
            (_, "VOTE" | "VOTEU" | "ELECT") => return Some(self.terms.len().saturating_sub(1)),
            (_, "LDG") if self.has("256") => 2,
            (Results::Values(count), _) => count,
        };
        Some(match self.terms.get(leading) {
            Some(Term::Memory { .. }) | None => leading,
            Some(_) => leading + values + predicates(leading + values),
        })
    }
}
