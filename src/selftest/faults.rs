//! Faults that are put into rewritten code on purpose, to show that the self-test finds them.

use gpuinst_sass::{Family, Instruction};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Fault {
    /// An addition to a counter takes the maximum.
    Encoding,
    /// No `NOP` waits for a scoreboard.
    Wait,
    /// The address of the counters is read from another place in the constant bank.
    Bank,
    /// Each exit is a branch to itself.
    Loop,
}

impl Fault {
    /// Sections of code are aligned, so each word of `cubin` can be tried.
    pub fn plant(self, architecture: u32, cubin: &mut [u8]) {
        let words = cubin.as_chunks_mut().0;
        let decode =
            |word: &[u8; 16]| Instruction::decode_for(architecture, u128::from_le_bytes(*word), 0).ok();
        let endless =
            words.iter().filter_map(decode).find(|at| at.family() == Family::BRA && at.target() == Some(0));
        for word in words {
            let Some(at) = decode(word) else { continue };
            let is_lowest_pair = || at.writes().iter().next().is_some_and(|first| first.number() == 0);
            let changed = match (self, at.family()) {
                (Self::Encoding, Family::RED | Family::REDG) => at.bits() | 1 << 88,
                (Self::Wait, Family::NOP) => at.bits() & !(0x3f << 116),
                (Self::Bank, Family::LDCU | Family::ULDC) if is_lowest_pair() => at.bits() ^ 1 << 43,
                (Self::Loop, Family::EXIT) => endless.as_ref().map_or(at.bits(), Instruction::bits),
                _ => continue,
            };
            *word = changed.to_le_bytes();
        }
    }
}
