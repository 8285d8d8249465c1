//! The opcodes that the decoders know, and which of their operands they write.

/// Which of the first operands a family writes.
#[derive(Clone, Copy)]
pub(crate) enum Results {
    Nothing,
    /// This many predicates.
    Predicates(usize),
    /// This many operands other than predicates, with the predicates before and right after them.
    Values(usize),
}

macro_rules! families {
    ($($results:expr => $($name:ident)*;)*) => {
        /// An opcode without its modifiers, spelt as nvdisasm spells it: `LDG` for `LDG.E.64`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(non_camel_case_types, clippy::upper_case_acronyms, missing_docs, reason = "these are SASS names")]
        pub enum Family {
            $($($name,)*)*
            /// Any other opcode. A later version of gpuinst may give it a variant.
            Unknown,
        }

        impl Family {
            pub(super) fn named(name: &str) -> Self {
                match name {
                    $($(stringify!($name) => Self::$name,)*)*
                    _ => Self::Unknown,
                }
            }

            pub(crate) fn results(self) -> Option<Results> {
                match self {
                    $($(Self::$name)|* => $results,)*
                    Self::Unknown => None,
                }
            }
        }
    };
}

families! {
    Some(Results::Nothing) => ACQBULK ACQSHMINIT ARRIVES BAR BPT BRA BREAK BRX BRXU BSSY BSYNC CALL CCTL CCTLL
        CCTLT CGAERRBAR DEPBAR ENDCOLLECTIVE ERRBAR EXIT FENCE JMP JMX JMXU KILL LDGDEPBAR LDGSTS MEMBAR
        NANOSLEEP NOP PMTRIG PREEXIT R2B RED REDAS REDG RET RTT SETCTAID SETLMEMBASE ST STAS STG STL STS STSM
        SURED SUST UBLKCP UBLKPF UBLKRED UCGABAR_ARV UCGABAR_WAIT USETSHMSZ UTMACCTL UTMACMDFLUSH UTMALDG
        UTMAPF UTMAREDG UTMASTG WARPGROUP WARPGROUPSET WARPSYNC YIELD;
    Some(Results::Predicates(1)) => FCHK USETMAXREG;
    Some(Results::Predicates(2)) => DSETP FSETP HSETP2 ISETP PLOP3 UFSETP UISETP UPLOP3;
    Some(Results::Values(1)) => ATOM ATOMG ATOMS B2R BGMMA BMMA BMOV BMSK BREV CREDUX CS2R CS2UR DADD DFMA
        DMMA DMUL ELECT F2F F2FP F2I F2IP FADD FADD2 FFMA FFMA2 FHADD FHFMA IMUL UFHADD UFHFMA FLO FMNMX FMNMX3 FMUL FMUL2 FRND FSEL FSET
        FSWZADD GETLMEMBASE HADD2 HFMA2 HGMMA HMMA HMNMX2 HMUL2 HSET2 I2F I2FP I2I I2IP IABS IADD IADD3 IDP
        IGMMA IMAD IMMA IMNMX LD LDC LDCU LDG LDGMC LDL LDS LDSM LEA LEPC LOP3 MATCH MOV MOVM MUFU P2R POPC
        PRMT QGMMA QMMA QSPC R2P R2UR REDUX RPCMOV S2R S2UR SEL SGXT SHF SHFL SUATOM SULD SUQUERY SYNCS UBMSK
        UBREV UCLEA UF2F UF2FP UF2I UF2IP UFSET UI2I UI2IP UFADD UFFMA UFLO UFMNMX UFMUL UFRND UFSEL UI2F UI2FP UIABS UIADD3 UIMAD
        UIMNMX ULDC ULEA ULEPC ULOP3 UMOV UP2UR UPOPC UPRMT UR2UP USEL USGXT USHF UVIADD UVIMNMX VABSDIFF
        VABSDIFF4 VHMNMX VIADD VIADDMNMX VIMNMX VIMNMX3 VOTE VOTEU;
    Some(Results::Values(2)) => TEX TLD TLD4 TMML TXD TXQ;
    None => FOOTPRINT LDTM MOV64IUR QADD4 QFMA4 QMUL4 STTM UGETNEXTWORKID UMEMSETS UREDGR USTGR UTCATOMSWS UTCBAR
        UTCCP UTCHMMA UTCIMMA UTCOMMA UTCQMMA UTCSHIFT UVIRTCOUNT;
}

impl Family {
    /// Whether it is a matrix product of one warp: `mma` in PTX.
    pub fn is_mma(self) -> bool {
        matches!(self, Self::BMMA | Self::DMMA | Self::HMMA | Self::IMMA | Self::QMMA)
    }

    /// Whether it is a matrix product in Blackwell's tensor memory: `tcgen05.mma` in PTX.
    pub fn is_tensor_memory_mma(self) -> bool {
        matches!(self, Self::UTCHMMA | Self::UTCIMMA | Self::UTCOMMA | Self::UTCQMMA)
    }

    /// Whether it is a matrix product of a group of four warps: `wgmma` in PTX.
    pub fn is_wgmma(self) -> bool {
        matches!(self, Self::BGMMA | Self::HGMMA | Self::IGMMA | Self::QGMMA)
    }
}
