//! Places in a kernel, as a user names them in an option.

use std::ops::Range;
use std::path::Path;
use std::str::FromStr;

use anyhow::{anyhow, ensure};

use crate::{Block, Error, Function, Instruction, Result, ToolOption, settings};

const EXAMPLE: &str = "3..7,0x1a0,file.cu:12,LDG";

/// Some instructions, or by default all. It is parsed from a list of these:
///
/// | Item | Chooses |
/// | --- | --- |
/// | `3`, `3..7` | The blocks with these numbers in their function |
/// | `0x1a0`, `0x100..0x200` | The instructions at these offsets |
/// | `file.cu:12`, `:12..20` | Those of these source lines, in a file whose path ends so or in any |
/// | `LDG`, `LDG.E.64` | Those whose opcode starts so |
/// | `name@3`, `name@` | The same, or all, in the functions that have this in their name |
/// | `-SYNCS` | Not these, whatever else the list says |
#[derive(Clone, Debug, Default)]
pub struct Selection(Vec<Item>);

#[derive(Clone, Debug)]
struct Item {
    is_excluded: bool,
    function: String,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    Blocks(Range<u64>),
    Offsets(Range<u64>),
    Lines(String, Range<u64>),
    Opcode(String),
}

impl Selection {
    /// The option `at`, which the stock tools have.
    pub const OPTION: ToolOption = ToolOption::new::<Self>(
        "at",
        "all",
        "Only these blocks, offsets, source lines or opcodes: 3..7,0x1a0,file.cu:12,LDG,callee@0,-SYNCS",
    );

    /// The chosen instructions of `function`, in order.
    pub fn instructions<'a>(&self, function: &Function<'a>) -> Result<Vec<&'a Instruction>> {
        Ok(self.chosen(function)?.into_iter().map(|(_, instruction)| instruction).collect())
    }

    /// The blocks of `function` that hold a chosen instruction, in order.
    pub fn blocks<'a>(&self, function: &Function<'a>) -> Result<Vec<Block<'a>>> {
        let mut blocks: Vec<Block> = self.chosen(function)?.into_iter().map(|(block, _)| block).collect();
        blocks.dedup_by_key(|block| block.number());
        Ok(blocks)
    }

    fn chosen<'a>(&self, function: &Function<'a>) -> Result<Vec<(Block<'a>, &'a Instruction)>> {
        let is_named = |name: &str| function.mangled_name().contains(name) || function.name().contains(name);
        let items: Vec<&Item> = self.0.iter().filter(|item| is_named(&item.function)).collect();
        let only_excludes = self.0.iter().all(|item| item.is_excluded);
        let mut chosen = Vec::new();
        for block in function.blocks() {
            for at in block.instructions() {
                let (mut is_in, mut is_out) = (only_excludes, false);
                for item in &items {
                    let verdict = if item.is_excluded { &mut is_out } else { &mut is_in };
                    *verdict |= item.place.holds(function, block, at)?;
                }
                chosen.extend((is_in && !is_out).then_some((block, at)));
            }
        }
        Ok(chosen)
    }
}

impl Place {
    fn holds(&self, function: &Function, block: Block, at: &Instruction) -> Result<bool> {
        Ok(match self {
            Self::Blocks(numbers) => numbers.contains(&(block.number() as u64)),
            Self::Offsets(offsets) => offsets.contains(&at.offset().into()),
            Self::Lines(file, lines) => function.source(at)?.is_some_and(|source| {
                lines.contains(&source.line.into()) && Path::new(&*source.file).ends_with(file)
            }),
            Self::Opcode(start) => {
                let rest = at.opcode().as_str().strip_prefix(start.as_str());
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            }
        })
    }

    fn parse(text: &str) -> Result<Self> {
        let hexadecimal = |text: &str| {
            let digits = text.trim().strip_prefix("0x").or(text.trim().strip_prefix("0X"));
            let number = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
            number.ok_or_else(|| anyhow!("{:?} is no offset", text.trim()))
        };
        if let Some((file, lines)) = text.rsplit_once(':') {
            let file = file.trim().trim_start_matches("./").into();
            Ok(Self::Lines(file, settings::range(lines, settings::number, EXAMPLE)?))
        } else if text.starts_with(|first: char| first.is_ascii_alphabetic()) {
            let is_plain =
                |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let is_file = [".cu", ".cuh", ".h", ".py"].iter().any(|end| text.ends_with(end));
            ensure!(text.split('.').all(is_plain) && !is_file, "{text:?} is no opcode, and has no `:LINE`");
            // Only a shape has a small letter: `HGMMA.64x8x16`.
            let capital = |part: &str| match part.starts_with(|first: char| first.is_ascii_digit()) {
                true => part.to_owned(),
                false => part.to_ascii_uppercase(),
            };
            Ok(Self::Opcode(text.split('.').map(capital).collect::<Vec<_>>().join(".")))
        } else if text.contains(['x', 'X']) {
            let offsets = settings::range(text, hexadecimal, EXAMPLE)?;
            let first = offsets.start.checked_next_multiple_of(Instruction::SIZE as u64);
            ensure!(first.is_some_and(|first| first < offsets.end), "no instruction starts at {text}");
            Ok(Self::Offsets(offsets))
        } else {
            settings::range(text, settings::number, EXAMPLE).map(Self::Blocks)
        }
    }
}

impl FromStr for Selection {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let item = |text: &str| {
            let (is_excluded, text) =
                text.trim().strip_prefix('-').map_or((false, text), |rest| (true, rest));
            let (function, place) = text.rsplit_once('@').unwrap_or(("", text));
            let (function, place) = (function.trim(), place.trim());
            let is_all = place.eq_ignore_ascii_case("all") || place.is_empty() && !function.is_empty();
            let place = if is_all { Place::Blocks(0..u64::MAX) } else { Place::parse(place)? };
            Ok(Item { is_excluded, function: function.into(), place })
        };
        text.split(',').map(item).collect::<Result<_>>().map(Self)
    }
}
