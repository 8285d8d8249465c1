//! Lists the operands of a word. `layouts.txt` gives their order, and the table their registers.

use std::ops::RangeInclusive;

use once_cell::sync::Lazy;
use rustc_hash::FxHashMap;

use super::{Generation, immediates, special};
use crate::arch::branches::BranchFields;
use crate::arch::table::{Decoded, Form};
use crate::arch::word::Word;
use crate::types::{Family, Opcode, Operand, Register, Sign};

struct Row {
    generations: RangeInclusive<Generation>,
    /// What else a word must have: `.MODIFIER`, `/form` or nothing.
    key: &'static str,
    layout: &'static str,
}

static LAYOUTS: Lazy<FxHashMap<Family, Vec<Row>>> = Lazy::new(|| {
    use Generation::{Ampere, Blackwell, Turing};
    let mut layouts = FxHashMap::<_, Vec<_>>::default();
    for (keys, layout) in include_str!("layouts.txt").lines().filter_map(|line| line.split_once(" |")) {
        let (generations, keys) = match keys.split_once(' ') {
            Some(("<90", keys)) => (Turing..=Ampere, keys),
            Some((">90", keys)) => (Blackwell..=Blackwell, keys),
            _ => (Turing..=Blackwell, keys),
        };
        for key in keys.split_whitespace() {
            let (family, key) = key.split_at(key.find(['.', '/']).unwrap_or(key.len()));
            let row = Row { generations: generations.clone(), key, layout };
            layouts.entry(Family::of(Opcode::new(family))).or_default().push(row);
        }
    }
    layouts
});

/// `None` if the word is not valid or has no layout.
pub fn list(
    generation: Generation,
    form: &Form,
    word: Word,
    offset: u32,
    memory: Vec<Operand>,
) -> Option<Vec<Operand>> {
    let Decoded { opcode, constant_bank, .. } = form.decode(word.0)?;
    let reader = Reader { generation, word, offset, opcode, constant_bank, form };
    let fits = |key: &str| match key.split_at_checked(1) {
        Some((".", modifier)) => opcode.has_modifier(modifier),
        Some((_, form)) => u16::from_str_radix(form, 16) == Ok(word.form()),
        None => true,
    };
    let mut rows = LAYOUTS.get(&Family::of(opcode))?.iter();
    let layout = rows.find(|row| row.generations.contains(&generation) && fits(row.key))?.layout;
    let mut memory = memory.into_iter();
    let read = |entry| if entry == "M" { Vec::from_iter(memory.next()) } else { reader.read(entry) };
    Some(layout.split_whitespace().flat_map(read).collect())
}

struct Reader<'a> {
    generation: Generation,
    word: Word,
    offset: u32,
    constant_bank: Option<u8>,
    opcode: Opcode,
    form: &'a Form,
}

impl Reader<'_> {
    fn read(&self, entry: &str) -> Vec<Operand> {
        if let Some((modifier, entry)) = entry.split_once('=') {
            return if self.opcode.has_modifier(modifier) { self.read(entry) } else { Vec::new() };
        }
        let operand = match entry.split_at(1) {
            ("_", "") => Some(Operand::Other),
            ("_", field) => self.number(field).map(|_| Operand::Other),
            ("#", field) => self.number(field).map(Operand::Integer),
            ("B", field) => {
                self.number(field).map(|n| if n < 16 { Operand::Barrier(n as u8) } else { Operand::Other })
            }
            ("S", _) => Some(Operand::Special(special::name(self.generation, self.word.get(72, 8) as u8))),
            ("T", _) => self.target(),
            ("H", _) => return self.handle(),
            _ => return self.value(entry),
        };
        Vec::from_iter(operand)
    }

    /// The value of `72:4` or `64:3,72:5`, unless it is the one after a `?`.
    fn number(&self, field: &str) -> Option<i64> {
        let (runs, omitted) = field.split_once('?').unwrap_or((field, ""));
        let value = runs.rsplit(',').try_fold(0, |value, run| {
            let (position, width) = run.split_once(':')?;
            let width = width.parse().ok()?;
            Some(i64::unbounded_shl(value, width) | self.word.get(position.parse().ok()?, width) as i64)
        })?;
        (omitted.parse() != Ok(value)).then_some(value)
    }

    /// A register, or whatever the form has in the place of a source: `-|24`, `81?`, `-bs`.
    fn value(&self, entry: &str) -> Vec<Operand> {
        let name = entry.trim_start_matches(['-', '|', '~']);
        let marks = &entry[..entry.len() - name.len()];
        // Bits 9-11 tell what bits 32-63 hold, and whether that is the second source or the third.
        let arrangement = self.word.get(9, 3);
        let (position, kind) = match (name.split_at(1), matches!(arrangement, 2 | 3 | 7)) {
            (("b", kind), true) | (("c", kind), false) => (64, kind),
            (("b" | "c" | "x", kind), _) => match arrangement {
                2 | 4 => return immediates::read(kind, self.word.get(32, 32) as u32, self.opcode),
                3 | 5 => return vec![self.constant(self.sign(marks, 32, kind))],
                _ => (32, kind),
            },
            _ => (name.trim_end_matches('?').parse().unwrap_or_default(), ""),
        };
        let Some(mut operand) = self.form.register_at(self.word.0, position) else { return Vec::new() };
        operand.sign = match operand.first {
            Register::General(_) | Register::Uniform(_) => self.sign(marks, position, kind),
            _ => Sign {
                inverted: !operand.is_written && self.word.get(position + 3, 1) == 1,
                ..Sign::default()
            },
        };
        let is_omitted = name.ends_with('?') && operand.count == 0 && !operand.sign.inverted;
        if is_omitted { Vec::new() } else { vec![operand.into()] }
    }

    fn sign(&self, marks: &str, position: u32, kind: &str) -> Sign {
        let (negation, magnitude) = match position {
            24 if Family::of(self.opcode) == Family::BRA => {
                (if self.generation == Generation::Blackwell { 82 } else { 30 }, 0)
            }
            24 => (72, 73),
            32 => (63, 62),
            _ if kind == "h" => (84, 83),
            _ => (75, 74),
        };
        let flips = marks.contains(['-', '~']) && self.word.get(negation, 1) == 1;
        // The upper words of a long sum take the complement, and the carry makes it a negation.
        let inverts = marks.contains('~') || self.opcode.has_modifier("X");
        let absolute = marks.contains('|') && self.word.get(magnitude, 1) == 1;
        Sign { negated: flips && !inverts, absolute, inverted: flips && inverts }
    }

    fn constant(&self, sign: Sign) -> Operand {
        match self.constant_bank {
            Some(bank) => Operand::Constant { bank, offset: self.word.get(40, 14) as u16 * 4, sign },
            None => Operand::Other,
        }
    }

    /// The place that it names, or the number that is printed where that is not an offset in its section.
    fn target(&self) -> Option<Operand> {
        let word = self.word;
        let is_relative = !self.opcode.has_modifier("ABS") && !self.opcode.as_str().starts_with("BRX");
        let distance = self.generation.distance(word);
        let place = self.generation.target(word, self.offset);
        let target =
            place.filter(|_| !self.generation.adds_register(word)).and_then(|place| place.try_into().ok());
        Some(match (target, place) {
            (Some(target), _) => Operand::Target(target),
            (None, Some(place)) if is_relative => Operand::Integer(place),
            _ if word.get(9, 3) == 5 => self.constant(Sign::default()),
            _ if word.form() == 0x943 && word.get(91, 1) == 0 => {
                Operand::Integer(self.generation.distance(word.put(81, 1, 0)))
            }
            _ if distance == 0 && Family::of(self.opcode) != Family::RET => return None,
            _ => Operand::Integer(distance),
        })
    }

    /// The operands that name a texture or a surface.
    fn handle(&self) -> Vec<Operand> {
        let is_surface = self.opcode.as_str().starts_with("SU");
        let entries = match self.word.get(9, 3) {
            7 if self.generation == Generation::Blackwell => "40 48?",
            7 => "40 #46:8",
            1 | 4 if is_surface => "64",
            1 => "",
            3 => "#54:5 #40:6 #46:8",
            _ if matches!(self.word.form(), 0xb62 | 0xb65 | 0xb68 | 0xb6b | 0xb6e | 0xb71) => {
                "#54:5 #40:6 #46:8"
            }
            _ => "#54:5 #40:14",
        };
        entries.split_whitespace().flat_map(|entry| self.read(entry)).collect()
    }
}
