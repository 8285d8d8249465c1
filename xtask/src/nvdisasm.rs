//! NVIDIA's disassembler, as the independent oracle of the tests.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::output;
use crate::toolkit::Toolkit;

/// The code of one section of a cubin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    /// Its name, such as `.text.saxpy`.
    pub name: String,
    /// Its instructions, in order.
    pub instructions: Vec<Instruction>,
}

/// One instruction as nvdisasm prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Its distance in bytes from the start of its section.
    pub offset: u32,
    /// Its encoding.
    pub word: u128,
    /// Its text with single spaces and no semicolon. A label of the same section is replaced by its
    /// offset: `@!P0 BRA 0x1a0`.
    pub text: String,
}

impl Instruction {
    /// Its guard: `@!P0`.
    pub fn guard(&self) -> Option<&str> {
        self.text.split(' ').next().filter(|first| first.starts_with('@'))
    }

    /// Its opcode with all modifiers: `LDG.E.64`.
    pub fn opcode(&self) -> &str {
        self.text.split(' ').find(|part| !part.starts_with('@')).unwrap_or_default()
    }

    /// All that follows the opcode: `R2, desc[UR4][R2.64]`.
    pub fn operands(&self) -> &str {
        self.text.split_once(self.opcode()).map_or("", |(_, operands)| operands.trim_start())
    }
}

/// The registers and predicates that nvdisasm's life ranges show an instruction to use, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Accesses {
    /// Those that it reads.
    pub reads: Vec<String>,
    /// Those that it writes.
    pub writes: Vec<String>,
}

/// Disassembles every code section of the file `cubin`.
pub fn disassemble(toolkit: &Toolkit, cubin: &Path) -> Result<Vec<Section>> {
    let listing = output(Command::new(toolkit.bin("nvdisasm")).args(["-c", "-hex"]).arg(cubin))?;
    sections(&listing)
        .map(|(name, body)| Ok(Section { name: name.to_owned(), instructions: instructions(body)? }))
        .collect()
}

/// Disassembles `words` of the corpus's architecture as if they stood in a row from offset 0. A word that nvdisasm refuses
/// gives `None`.
pub fn disassemble_words(toolkit: &Toolkit, words: &[u128]) -> Result<Vec<Option<Instruction>>> {
    const NOP: u128 = 0x000f_c000_0000_0000_0000_0000_0000_7918;
    if words.is_empty() {
        return Ok(Vec::new());
    }
    let file = tempfile::NamedTempFile::new()?;
    // nvdisasm prints nothing but the addresses of the words that it refuses, until there are none.
    // For a word of zeros it gives no address.
    let mut refused: HashSet<usize> = (0..words.len()).filter(|&index| words[index] == 0).collect();
    loop {
        let kept = words.iter().enumerate().map(|(i, &word)| if refused.contains(&i) { NOP } else { word });
        fs::write(&file, kept.flat_map(u128::to_le_bytes).collect::<Vec<u8>>())?;
        let mut nvdisasm = Command::new(toolkit.bin("nvdisasm"));
        let result = nvdisasm
            .args(["-b", &format!("SM{}", crate::corpus::target()), "-hex"])
            .arg(file.path())
            .output()?;
        if result.status.success() {
            let mut found = vec![None; words.len()];
            for instruction in instructions(&String::from_utf8_lossy(&result.stdout))? {
                let index = instruction.offset as usize / 16;
                found[index] = (!refused.contains(&index)).then_some(instruction);
            }
            return Ok(found);
        }
        let messages = String::from_utf8_lossy(&result.stderr);
        let before = refused.len();
        refused.extend(messages.lines().filter_map(|line| {
            let address = line.split_once("at address 0x")?.1.get(..8)?;
            Some(usize::from_str_radix(address, 16).ok()? / 16)
        }));
        ensure!(refused.len() > before, "nvdisasm failed ({}):\n{messages}", result.status);
    }
}

/// What each instruction of the file `cubin` reads and writes, by section name and then by offset.
pub fn accesses(toolkit: &Toolkit, cubin: &Path) -> Result<HashMap<String, HashMap<u32, Accesses>>> {
    let listing = output(Command::new(toolkit.bin("nvdisasm")).args(["-c", "-lrm", "narrow"]).arg(cubin))?;
    Ok(sections(&listing).map(|(name, body)| (name.to_owned(), life_ranges(body))).collect())
}

/// The name and the lines of each section of a listing.
fn sections(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    listing.split("\t.section\t").skip(1).filter_map(|section| section.split_once(','))
}

/// Splits `/*01a0*/ rest` into the offset and the rest.
fn located(line: &str) -> Option<(u32, &str)> {
    let (offset, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    Some((u32::from_str_radix(offset, 16).ok()?, rest))
}

/// The half of an encoding that ends a line: `/* 0x000fc00000000000 */`.
fn half(line: &str) -> Option<u128> {
    u128::from_str_radix(line.trim_end().strip_suffix(" */")?.rsplit_once("/* 0x")?.1, 16).ok()
}

fn instructions(body: &str) -> Result<Vec<Instruction>> {
    let mut instructions: Vec<Instruction> = Vec::new();
    let mut labels = HashMap::new();
    let mut lines = body.lines();
    while let Some(line) = lines.next() {
        if let Some((offset, rest)) = located(line) {
            let mut parse = || {
                let text = rest.rsplit_once("/* 0x")?.0.trim_end().trim_end_matches(';');
                let word = half(rest)? | half(lines.next()?)? << 64;
                Some(Instruction {
                    offset,
                    word,
                    text: text.split_whitespace().collect::<Vec<_>>().join(" "),
                })
            };
            instructions.push(parse().with_context(|| format!("cannot read nvdisasm's line {line:?}"))?);
        } else if let Some(label) = line.trim_end().strip_suffix(':') {
            labels.insert(label, instructions.last().map_or(0, |last| last.offset + 16));
        }
    }
    for instruction in &mut instructions {
        if let Some((before, rest)) = instruction.text.split_once("`(")
            && let Some((label, after)) = rest.split_once(')')
            && let Some(offset) = labels.get(label)
        {
            instruction.text = format!("{before}{offset:#x}{after}");
        }
    }
    Ok(instructions)
}

/// Reads the chart that follows `// |` on each line. Its head names the register files, and then spells
/// each column's register number downwards.
fn life_ranges(body: &str) -> HashMap<u32, Accesses> {
    let mut files: Vec<&str> = Vec::new();
    let mut names: Vec<Vec<String>> = Vec::new();
    let mut in_head = false;
    let mut found = HashMap::new();
    for (code, chart) in body.lines().filter_map(|line| line.split_once("// |")) {
        let panels = chart.split('|');
        if let Some((offset, _)) = located(code) {
            let mut accesses = Accesses::default();
            for (mark, name) in panels.zip(&names).flat_map(|(panel, names)| panel.chars().zip(names)) {
                if matches!(mark, 'v' | 'x') {
                    accesses.reads.push(name.clone());
                }
                if matches!(mark, '^' | 'x') {
                    accesses.writes.push(name.clone());
                }
            }
            found.insert(offset, accesses);
        } else if chart.contains("GPR") || chart.contains("PRED") {
            files = panels.map(|title| title.trim().trim_end_matches("RED")).collect();
            names = vec![Vec::new(); files.len()];
            in_head = true;
        } else if in_head {
            for ((panel, names), file) in panels.zip(&mut names).zip(&files) {
                names.resize(panel.len(), file.replace("GP", ""));
                for (name, digit) in names.iter_mut().zip(panel.chars()).filter(|(_, c)| c.is_ascii_digit()) {
                    name.push(digit);
                }
            }
            in_head = !chart.contains('#');
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_become_the_offsets_that_raw_words_print() {
        let toolkit = Toolkit::find().unwrap();
        let sections = disassemble(&toolkit, &crate::corpus::cubin("control").unwrap()).unwrap();
        let listed = &sections.iter().find(|section| section.name == ".text.collatz").unwrap().instructions;
        let mut words: Vec<u128> = listed.iter().map(|instruction| instruction.word).collect();
        words.extend([0, 1]);

        let mut raw = disassemble_words(&toolkit, &words).unwrap();
        assert_eq!(raw.split_off(listed.len()), [None, None]);
        assert_eq!(&raw.into_iter().flatten().collect::<Vec<_>>(), listed);
        assert!(
            listed.iter().any(|instruction| instruction.opcode() == "BRA" && instruction.guard().is_some())
        );
    }
}
