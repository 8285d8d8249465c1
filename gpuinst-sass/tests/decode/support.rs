//! The corpus as nvdisasm lists it, words that no compiler made, and a collector of faults.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use gpuinst_sass::{Arch, Decoded, Register, RegisterSet};
use once_cell::sync::Lazy;
use xtask::corpus::architecture;
use xtask::nvdisasm::{self, Instruction, Section};
use xtask::toolkit::Toolkit;

pub static TOOLKIT: Lazy<Toolkit> = Lazy::new(|| Toolkit::find().unwrap());

pub static CORPUS: Lazy<Vec<(PathBuf, Vec<Section>)>> = Lazy::new(|| {
    let listed = |cubin: &Path| (cubin.to_owned(), nvdisasm::disassemble(&TOOLKIT, cubin).unwrap());
    xtask::corpus::cubins().unwrap().iter().map(|cubin| listed(cubin)).collect()
});

pub fn decode(word: u128) -> Option<Decoded> {
    Arch::of(architecture()).unwrap().decode(word)
}

pub fn corpus_instructions() -> impl Iterator<Item = &'static Instruction> {
    CORPUS.iter().flat_map(|(_, sections)| sections).flat_map(|section| &section.instructions)
}

/// One example of each kind of fault, so that a failure shows all kinds at once.
#[derive(Default)]
pub struct Faults(BTreeMap<(String, &'static str), String>);

impl Faults {
    pub fn check(&mut self, holds: bool, what: &'static str, instruction: &Instruction) {
        self.explain(holds, what, instruction, || format!("{:?}", decode(instruction.word)));
    }

    pub fn compare<T: Debug + PartialEq>(
        &mut self,
        a: T,
        b: T,
        what: &'static str,
        instruction: &Instruction,
    ) {
        self.explain(a == b, what, instruction, || format!("{a:?}\n    {b:?}"));
    }

    fn explain(
        &mut self,
        holds: bool,
        what: &'static str,
        instruction: &Instruction,
        detail: impl Fn() -> String,
    ) {
        if !holds {
            let Instruction { word, text, .. } = instruction;
            let family = instruction.opcode().split('.').next().unwrap_or_default();
            let example = || format!("{what}: {word:032x} {text}\n    {}", detail());
            self.0.entry((format!("{family} {:03x}", word & 0xfff), what)).or_insert_with(example);
        }
    }

    pub fn assert_none(self) {
        let examples: Vec<String> = self.0.into_values().collect();
        assert!(examples.is_empty(), "{} kinds of fault:\n{}", examples.len(), examples.join("\n"));
    }
}

pub fn register(name: &str) -> Option<Register> {
    let (file, number) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    let number = number.parse().ok()?;
    match file {
        "R" => Some(Register::General(number)),
        "UR" => Some(Register::Uniform(number)),
        "P" => Some(Register::Predicate(number)),
        "UP" => Some(Register::UniformPredicate(number)),
        _ => None,
    }
}

/// The registers and predicates that `text` names.
pub fn named(text: &str) -> RegisterSet {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter_map(register).collect()
}

/// SplitMix64, so that a failure repeats.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn word(&mut self) -> u128 {
        u128::from(self.next()) << 64 | u128::from(self.next())
    }
}

/// `word` with scheduling bits that suit every instruction: no stall and no scoreboard.
pub fn unscheduled(word: u128) -> u128 {
    word & ((1 << 105) - 1) | 0x3f << 110
}

/// Valid words of every form, as nvdisasm prints them. Some have `RZ`, `URZ` or `PT` in their fields.
pub static RANDOM_WORDS: Lazy<Vec<Instruction>> = Lazy::new(|| {
    let mut random = Random(4);
    let mut sample = |form: u128| {
        // Few modifiers are valid together, so most of their bits are left clear.
        let sparse = (0..random.next() % 3).fold(!0, |mask, _| mask & random.word()) | u128::from(u64::MAX);
        let mut word = random.word() & sparse;
        for (position, constant) in [(16, 255), (24, 255), (32, 255), (64, 255), (81, 7), (84, 7), (87, 7)] {
            word |= if random.next().is_multiple_of(6) { constant << position } else { 0 };
        }
        unscheduled(word & !(0xfff | 1 << 91) | form)
    };
    let table =
        std::fs::read_to_string(format!("src/arch/tables/sm{}.txt", architecture().min(120))).unwrap();
    let rows = table.lines().filter(|line| line.contains(" @"));
    let forms =
        rows.map(|row| u128::from_str_radix(&row[..3], 16).unwrap() | u128::from(&row[3..4] == "+") << 91);
    let mut words = BTreeSet::new();
    for form in forms {
        words.extend((0..4000).map(|_| sample(form)).filter(|&word| decode(word).is_some()).take(100));
    }
    let listed = nvdisasm::disassemble_words(&TOOLKIT, &Vec::from_iter(words)).unwrap();
    let is_defined = |listed: &Instruction| !listed.text.contains("???") && !listed.text.contains("INVALID");
    listed.into_iter().flatten().filter(is_defined).collect()
});

/// What `Kernel::from_text` asks for, from a listing.
pub fn text_of(sections: &[Section]) -> impl Fn(&str) -> Option<Vec<(u32, String)>> {
    move |function| {
        let section =
            sections.iter().find(|section| section.name.strip_prefix(".text.") == Some(function))?;
        Some(
            section.instructions.iter().map(|listed| (listed.offset, format!("{} ;", listed.text))).collect(),
        )
    }
}
