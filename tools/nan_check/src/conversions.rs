//! Finds the conversions to 8 bits that do not saturate.
//!
//! The hardware's conversion saturates, so these are integer code, which each library writes in its own way. They are
//! recognised by what they do: code that takes a number's magnitude, or passes a number to a function, is
//! [run](crate::interpreter) on a few numbers. It is a conversion if one register then holds each of them in 8 bits.

use gpuinst_core::{Family, Format, Instruction, Operand, Part, Real};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::answers::{Answer, integers};
use crate::classes::Encoding;
use crate::code::Code;
use crate::flow::{shifts_right, takes_upper_half};
use crate::interpreter::{self, Dependence, Read, Word};
use crate::values::{Value, Values, read_operands};

/// Halves of both kinds hold it, and no format of 8 bits with a fraction does.
const TOO_LARGE: f64 = 63488.0;
const MOST_STEPS_TO_SHIFT: usize = 4;

#[derive(Default)]
pub struct Conversions {
    pub answers: Vec<Answer>,
    /// The ids at which those start that overflow in a format which the probes cannot read.
    pub unknown: Vec<usize>,
}

/// Where the number may be that some code converts.
#[derive(Clone, Copy)]
struct Input {
    read: Read,
    format: Format,
    part: Part,
}

struct Conversion {
    input: Input,
    /// `None` if its format is unknown.
    answer: Option<Answer>,
    /// The words that it makes from 6, where they are read.
    steps: FxHashMap<Read, u32>,
}

pub fn find(code: &Code, values: &Values, left_out: &FxHashSet<usize>) -> Conversions {
    let (own, narrowed) =
        (code.instructions.iter().filter(|at| !left_out.contains(&at.id())), narrowed(code, values));
    let all = Vec::from_iter(own.filter_map(|at| {
        inputs(code, values, &narrowed, at).into_iter().find_map(|it| try_on(code, values, it))
    }));
    let (mut by_input, mut is_inner) = (FxHashMap::<Read, Vec<usize>>::default(), vec![false; all.len()]);
    all.iter().enumerate().for_each(|(index, it)| by_input.entry(it.input.read).or_default().push(index));
    for (number, outer) in all.iter().enumerate() {
        // One conversion may widen its number, or pass it on, for another. Of two that reach each other, the first stays.
        for &index in outer.steps.keys().filter_map(|read| by_input.get(read)).flatten() {
            is_inner[index] |= outer.reaches(&all[index]) && (number < index || !all[index].reaches(outer));
        }
    }
    let mut found = Conversions::default();
    for (it, _) in all.into_iter().zip(is_inner).filter(|(_, is_inner)| !is_inner) {
        found.unknown.extend(it.answer.is_none().then_some(it.input.read.0));
        found.answers.extend(it.answer);
    }
    found
}

impl Input {
    fn bits(self, number: f64) -> u32 {
        let is_upper_half = self.format.is_half() && self.part == Part::Upper;
        interpreter::encode(number, self.format) << if is_upper_half { 16 } else { 0 }
    }
}

impl Conversion {
    fn reaches(&self, other: &Self) -> bool {
        self.steps.get(&other.input.read) == Some(&other.input.bits(6.0))
    }
}

/// The values from which, in a few steps, the hardware makes 8 bits or a shift leaves 2 to 4 bits of the fraction,
/// with the format for which that is so. Trying no others saves most of the time.
fn narrowed(code: &Code, values: &Values) -> FxHashSet<(Value, Format)> {
    let mut found = FxHashSet::default();
    for at in &code.instructions {
        let is_hardware = at.family() == Family::F2FP && at.opcode().has_modifier("SATFINITE");
        // `LEA.HI` adds the upper word of a shift to the left.
        let with_sum = || Some(32 - integers(at).last()?).filter(|_| at.opcode().as_str() == "LEA.HI");
        let shift = shifts_right(at).or_else(|| (at.family() == Family::LEA).then(with_sum)?);
        for (format, fraction) in [(Format::F64, 20), (Format::F32, 23), (Format::F16, 10), (Format::Bf16, 7)]
        {
            if is_hardware || shift.is_some_and(|bits| (2..=4).contains(&(fraction - bits))) {
                let mut sources = values.operands(at);
                for _ in 0..MOST_STEPS_TO_SHIFT {
                    found.extend(sources.iter().map(|&value| (value, format)));
                    let writers = sources.iter().filter_map(|&value| values.writer(value));
                    sources = writers.flat_map(|id| values.operands(code.instructions[id])).collect();
                }
            }
        }
    }
    found
}

/// Those of the conversion that `at` may start.
fn inputs(
    code: &Code,
    values: &Values,
    narrowed: &FxHashSet<(Value, Format)>,
    at: &Instruction,
) -> Vec<Input> {
    let input = |read, format, part| Input { read, format, part };
    let halves = |read, part| [Format::F16, Format::Bf16].map(|format| input(read, format, part));
    let wide =
        |single, upper| [input(single, Format::F32, Part::Whole), input(upper, Format::F64, Part::Upper)];
    // Code built with `-G` calls its functions so, and passes the number through memory.
    if at.family() == Family::CALL && at.opcode().has_modifier("ABS") {
        let [first, second] = interpreter::ARGUMENTS.map(|register| (at.id(), register));
        return [wide(first, second), halves(first, Part::Lower)].concat();
    }
    let operands = if at.family() == Family::LOP3 { at.operands() } else { Vec::new() };
    let [
        Operand::Register(_),
        Operand::Register(source),
        Operand::Integer(mask),
        _,
        Operand::Integer(0xc0),
        _,
    ] = operands[..]
    else {
        return Vec::new();
    };
    let read = (at.id(), source.first);
    // Other steps may take the upper half from its pair again.
    let in_pair = || {
        let unpacks = code.instructions[values.writer(values.read(read.0, read.1)?)?];
        Some((unpacks.id(), read_operands(unpacks).first()?.first)).filter(|_| takes_upper_half(unpacks))
    };
    let all = match mask {
        0x7fff_ffff => wide(read, read),
        0x7fff => in_pair().map_or(halves(read, Part::Lower), |pair| halves(pair, Part::Upper)),
        _ => return Vec::new(),
    };
    let is_narrowed = |it: &Input| {
        values.read(it.read.0, it.read.1).is_some_and(|value| narrowed.contains(&(value, it.format)))
    };
    all.into_iter().filter(is_narrowed).collect()
}

fn try_on(code: &Code, values: &Values, input: Input) -> Option<Conversion> {
    let run = |number, last| interpreter::run(code, values, input.read, input.bits(number), last);
    let mut six = run(6.0, None);
    six.retain(|(_, word)| word.dependence == Dependence::Number);
    // In all formats, 6 is among these bytes.
    let (last, _) = six.iter().rfind(|(_, word)| (0x40..0x70).contains(&(word.bits as u8)))?.0;
    let words = |reads: &[(Read, Word)]| FxHashMap::from_iter(reads.iter().map(|it| (it.0, it.1.bits)));
    let (steps, others) =
        (words(&six), [1.0, 1.5, 2.0, TOO_LARGE].map(|number| words(&run(number, Some(last)))));
    // The last read that has them all, with the bits of the fraction, the exponent's bias, and what an overflow gives.
    let (output, fraction, bias, overflow) = six.iter().rev().find_map(|&(read, _)| {
        let byte = |words: &FxHashMap<Read, u32>| words.get(&read).map(|&bits| i32::from(bits as u8));
        let [one, between, two, overflow] = others.each_ref().map(byte);
        let (one, between, two) = (one.filter(|&it| it < 0x80)?, between?, two?);
        let fraction = (2..=4).find(|bits| two - one == 1 << bits && one % (1 << bits) == 0)?;
        let is_float = 2 * between == one + two && byte(&steps)? == between + (2 << fraction);
        is_float.then_some((read, fraction, one >> fraction, overflow?))
    })?;
    // Halfway from the largest number with this exponent to the next power of 2.
    let end = |exponent: i32| (2.0 - 0.5_f32.powi(fraction + 1)) * 2_f32.powi(exponent - bias);
    let (encoding, least, number) = match (fraction, bias, overflow) {
        (_, _, 0x80) => (Encoding::Fnuz, end(0x7f >> fraction), f32::NAN),
        // Here the tie rounds down. Of a double only the upper word is seen, which hides what is just above it.
        (3, 7, 0x7f) if input.format == Format::F64 => (Encoding::E4m3, 464.0, f32::NAN),
        (3, 7, 0x7f) => (Encoding::E4m3, 464_f32.next_up(), f32::NAN),
        (2, 15, 0x7c) => (Encoding::E5m2, end(30), f32::INFINITY),
        _ => {
            return (overflow == 0x7f >> fraction << fraction).then_some(Conversion {
                input,
                answer: None,
                steps,
            });
        }
    };
    let (id, register) = input.read;
    let answer = Answer {
        id,
        only_if: None,
        argument: Some(Real::new(register.into(), input.format, input.part)),
        is_at_zero: false,
        least,
        number,
        encoding,
        result: values.read(output.0, output.1)?,
        converted: values.read(id, register),
        bit_tests: Vec::new(),
    };
    Some(Conversion { input, answer: Some(answer), steps })
}
