//! Splits the text of an instruction into its parts, and knows nothing of what they mean.

use crate::types::{Bracket, Family, Guard, HalfSelect, Opcode, Register, Sign};

/// `@!P0 LDG.E.64 R2, desc[UR4][R4.64+0x8]`.
pub struct Statement {
    pub guard: Option<Guard>,
    pub opcode: Opcode,
    pub terms: Vec<Term>,
    /// For each term.
    pub half_selects: Vec<HalfSelect>,
}

/// One operand as it is written.
#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// Of any file.
    Register(Register, Sign),
    Integer(i64),
    Float(f64),
    /// `c[0x0][R2+0x10]`.
    Constant {
        bank: Option<u8>,
        sum: Sum,
        sign: Sign,
    },
    /// `cx[UR4][0x10]`.
    Bindless {
        handle: Option<u8>,
        sum: Sum,
    },
    /// `desc[UR4][R2.64]` or `[R2]`.
    Memory {
        descriptor: Option<u8>,
        sum: Sum,
    },
    /// Registers whose number the spelling tells: `desc[UR4]`, `gdesc[UR4]`, `R2.F32x2.HI_LO`.
    Run(Register, u8, Sign),
    Word(String),
}

/// What stands between two square brackets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sum {
    pub bracket: Bracket,
    /// Whether the base is marked `.64`.
    pub is_pair: bool,
    /// Whether `bracket` holds every part. It holds no symbol.
    pub is_whole: bool,
}

impl Statement {
    /// Any text gives a statement, if need be with an empty opcode.
    pub fn parse(text: &str) -> Self {
        let text = without_comments(text).replace("] [", "][");
        let is_label = |word: &&str| word.ends_with(':');
        // Scheduling is written `&wr=0x2 ?WAIT5`.
        let mut words =
            words(&text).skip_while(is_label).filter(|word| !word.starts_with(['&', '?'])).peekable();
        let guard = words.next_if(|word| word.starts_with('@')).and_then(|word| term(&word[1..]).condition());
        let opcode = Opcode::new(words.next().unwrap_or_default());
        let (terms, half_selects) = words.map(|word| (term(word), select(word))).unzip();
        Self { guard, opcode, terms, half_selects }
    }

    pub fn family(&self) -> Family {
        Family::of(self.opcode)
    }

    /// The operands that are not predicates.
    pub fn values(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|term| !term.is_predicate())
    }

    pub fn has(&self, wanted: &str) -> bool {
        self.opcode.has_modifier(wanted)
    }
}

impl Term {
    pub fn is_predicate(&self) -> bool {
        matches!(self, Self::Register(register, _) if register.is_predicate())
    }

    /// The term as a condition, if it is a predicate that does not always hold.
    pub fn condition(&self) -> Option<Guard> {
        let Self::Register(predicate, Sign { inverted: negated, .. }) = *self else { return None };
        (self.is_predicate() && (predicate.number() != 7 || negated)).then_some(Guard { predicate, negated })
    }
}

/// `text` up to its semicolon, less `/* 0x10 */` and `(*"SpillRefill"*)`.
fn without_comments(text: &str) -> String {
    let mut text = text.to_owned();
    for (open, close) in [("/*", "*/"), ("(*", "*)")] {
        while let Some((before, rest)) = text.split_once(open) {
            text = format!("{before} {}", rest.split_once(close).map_or("", |(_, after)| after));
        }
    }
    text.truncate(text.find(';').unwrap_or(text.len()));
    text
}

/// Splits at the commas and spaces that are in no brackets. A space alone separates the operands of `BRX R2 -0x10`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let parts = text.split(move |letter: char| {
        match letter {
            '[' | '(' | '{' => depth += 1,
            ']' | ')' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (letter == ',' || letter.is_whitespace())
    });
    parts.filter(|part| !part.is_empty())
}

fn term(word: &str) -> Term {
    if let Some(number) = integer(word).map(Term::Integer).or_else(|| float(word).map(Term::Float)) {
        return number;
    }
    let bare = word.trim_start_matches(['-', '~', '!', '|']);
    let marks = &word[..word.len() - bare.len()];
    let sign = Sign {
        negated: marks.contains('-'),
        absolute: marks.contains('|'),
        inverted: marks.contains(['~', '!']),
    };
    let mut parts = bare.split('[');
    let name = parts.next().unwrap_or_default();
    let insides: Vec<&str> = parts.map(|part| part.split(']').next().unwrap_or_default()).collect();
    let known = match (name, &insides[..]) {
        (_, []) if name.contains(".F32x2") => register(name).map(|first| Term::Run(first, 2, sign)),
        (_, []) => register(name).map(|register| Term::Register(register, sign)),
        ("c", [bank, inside]) => {
            let bank = integer(bank).and_then(|bank| bank.try_into().ok());
            Some(Term::Constant { bank, sum: sum(inside), sign })
        }
        ("cx", [handle, inside]) => {
            Some(Term::Bindless { handle: sum(handle).bracket.uniform, sum: sum(inside) })
        }
        ("desc", [descriptor, inside]) => {
            Some(Term::Memory { descriptor: sum(descriptor).bracket.uniform, sum: sum(inside) })
        }
        ("", [inside]) => Some(Term::Memory { descriptor: None, sum: sum(inside) }),
        ("desc", [first]) => register(first).map(|first| Term::Run(first, 2, sign)),
        ("gdesc", [first]) => register(first).map(|first| Term::Run(first, 4, sign)),
        _ => None,
    };
    known.unwrap_or_else(|| Term::Word(word.into()))
}

fn select(word: &str) -> HalfSelect {
    let named = |suffix: &str| match suffix.trim_end_matches('|') {
        "H0_H0" => Some(HalfSelect::Lower),
        "H1_H1" | "H1" => Some(HalfSelect::Upper),
        "F32" => Some(HalfSelect::Single),
        "LO_HI" => Some(HalfSelect::Swapped),
        "H0_NH1" => Some(HalfSelect::NegatedUpper),
        _ => None,
    };
    word.split('.').skip(1).find_map(named).unwrap_or(HalfSelect::Plain)
}

fn sum(text: &str) -> Sum {
    let mut sum = Sum { bracket: Bracket::ZERO, is_pair: false, is_whole: true };
    for part in text.split('+').map(str::trim) {
        match (register(part), integer(part)) {
            (Some(Register::General(number)), _) => sum.bracket.base = Some(number).filter(|&n| n != 255),
            (Some(Register::Uniform(number)), _) => sum.bracket.uniform = Some(number).filter(|&n| n != 255),
            (_, Some(offset)) => sum.bracket.offset = offset as i32,
            _ => sum.is_whole = false,
        }
        for suffix in part.split('.').skip(1) {
            match suffix {
                "64" => sum.is_pair = true,
                "U32" => sum.bracket.is_narrow = true,
                "X4" => sum.bracket.scale = 4,
                "X8" => sum.bracket.scale = 8,
                "X16" => sum.bracket.scale = 16,
                _ => sum.is_whole &= suffix == "reuse",
            }
        }
    }
    sum
}

/// The register that `text` starts with: `R2` for `R2|.reuse`.
fn register(text: &str) -> Option<Register> {
    let name = text.split(['.', '|']).next()?;
    let (prefix, digits) = name.split_at_checked(1 + usize::from(name.starts_with('U')))?;
    let first = Register::first_of(prefix)?;
    let number = match (digits, first.is_predicate()) {
        ("Z", false) | ("T", true) => first.constant().number(),
        _ => digits.parse().ok().filter(|&number| number < first.constant().number())?,
    };
    Some(first.with_number(number))
}

/// Integers are always hexadecimal.
fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.split_once("0x")?;
    let value = u64::from_str_radix(digits, 16).ok()? as i64;
    match sign {
        "" => Some(value),
        "-" => Some(value.wrapping_neg()),
        _ => None,
    }
}

fn float(text: &str) -> Option<f64> {
    match text.trim_end_matches(".H1") {
        "+QNAN" | "+SNAN" => Some(f64::NAN.copysign(1.0)),
        "-QNAN" | "-SNAN" => Some(f64::NAN.copysign(-1.0)),
        digits => digits.parse().ok(),
    }
}
