//! Reads a file of `tables`. A row is parsed when the first word of its form is decoded.

use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;

use super::form::{File, Form, Lookup, Members, RegisterField, form_number};
use crate::types::Register;

/// A table that is indexed when it is first needed.
pub(crate) struct LazyTable {
    text: &'static str,
    uniform_bits: u32,
    table: OnceCell<Table>,
}

impl LazyTable {
    /// A field that names a uniform register has so many bits.
    pub const fn new(text: &'static str, uniform_bits: u32) -> Self {
        Self { text, uniform_bits, table: OnceCell::new() }
    }

    pub fn get(&self) -> &Table {
        self.table.get_or_init(|| Table::index(self.text, self.uniform_bits))
    }
}

#[derive(Default)]
pub(crate) struct Table {
    uniform_bits: u32,
    rows: FxHashMap<usize, Row>,
    /// The definition of each lookup, by its label.
    lookups: FxHashMap<&'static str, &'static str>,
}

struct Row {
    text: &'static str,
    form: OnceCell<Option<Form>>,
}

impl Table {
    fn index(text: &'static str, uniform_bits: u32) -> Self {
        let mut table = Self { uniform_bits, ..Self::default() };
        for (key, text) in text.lines().filter_map(|line| line.split_once(' ')) {
            let (opcode, bit_91) = key.strip_suffix('+').map_or((key, 0), |opcode| (opcode, 1));
            if key.starts_with('$') {
                table.lookups.insert(key, text);
            } else if let Ok(opcode) = u128::from_str_radix(opcode, 16) {
                table.rows.insert(form_number(opcode | bit_91 << 91), Row { text, form: OnceCell::new() });
            }
        }
        table
    }

    /// The form of `word`, if the table has it.
    pub fn form_of(&self, word: u128) -> Option<&Form> {
        let row = self.rows.get(&form_number(word))?;
        row.form.get_or_init(|| self.form(row.text)).as_ref()
    }

    /// Parses `@P LDC $ldc_1 | w:R16*$ldc_2 r:R24 c54`.
    fn form(&self, text: &'static str) -> Option<Form> {
        let (name, entries) = text.split_once('|')?;
        let mut name = name.split_whitespace();
        let guard = Register::first_of(name.next()?.strip_prefix('@')?)?;
        let part = |text| Some(if text == "-" { "" } else { text });
        let name = name.map(|text| self.lookup(text, part)).collect::<Option<_>>()?;
        let mut form = Form { guard, name, operands: Vec::new(), bank: None };
        for entry in entries.split_whitespace() {
            match entry.strip_prefix('c') {
                Some(position) => form.bank = Some(position.parse().ok()?),
                None => form.operands.push(self.operand(entry)?),
            }
        }
        Some(form)
    }

    /// Parses `w:R16*2`, `r:P~64`, `w:P&32` or `rw:P&`.
    fn operand(&self, text: &'static str) -> Option<RegisterField> {
        let (access, text) = text.split_once(':')?;
        let (letters, text) = text.split_at(text.find(|c: char| !c.is_ascii_uppercase())?);
        let members = match text.strip_prefix('&') {
            Some("") => Members::All,
            Some(position) => Members::Masked(position.parse().ok()?),
            None => {
                let (field, count) = text.split_once('*').unwrap_or((text, "1"));
                Members::Run {
                    position: field.trim_start_matches('~').parse().ok()?,
                    inverted: field.starts_with('~'),
                    count: self.lookup(count, |count| count.parse().ok())?,
                }
            }
        };
        let file = Register::first_of(letters)?;
        let bits = match file {
            Register::General(_) => 8,
            Register::Uniform(_) => self.uniform_bits,
            _ => 3,
        };
        let (read, written) = (access.contains('r'), access.contains('w'));
        Some(RegisterField {
            read,
            written,
            file: File { first: file, mask: u8::MAX >> (8 - bits) },
            members,
        })
    }

    /// Parses a constant, a required bit such as `72=0`, or the label of a definition such as `73-74,80 = U8 - ?*6`.
    fn lookup<T: Copy>(
        &self,
        text: &'static str,
        value: impl Fn(&'static str) -> Option<T>,
    ) -> Option<Lookup<T>> {
        if let Some((position, required)) = text.split_once('=') {
            let mut entries = vec![None; 2];
            *entries.get_mut(required.parse::<usize>().ok()?)? = value("-");
            return Some(Lookup { runs: vec![(position.parse().ok()?, 1)], entries });
        }
        if !text.starts_with('$') {
            return Some(Lookup { runs: Vec::new(), entries: vec![Some(value(text)?)] });
        }
        let (bits, texts) = self.lookups.get(text)?.split_once(" = ")?;
        let mut runs = Vec::new();
        for run in bits.split(',') {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
            runs.push((first, last.checked_sub(first)? + 1));
        }
        let mut entries = Vec::new();
        for text in texts.split(' ') {
            let (text, repeats) = text.split_once('*').unwrap_or((text, "1"));
            let entry = if text == "?" { None } else { Some(value(text)?) };
            entries.extend(std::iter::repeat_n(entry, repeats.parse().ok()?));
        }
        let width: u32 = runs.iter().map(|(_, count)| count).sum();
        (entries.len() == 1 << width).then_some(Lookup { runs, entries })
    }
}

#[cfg(test)]
mod tests {
    use crate::arch::Arch;

    #[test]
    fn every_row_parses() {
        for lazy in Arch::all().iter().map(|arch| arch.table) {
            let table = lazy.get();
            assert_eq!(table.rows.len(), lazy.text.lines().filter(|line| line.contains(" @")).count());
            for row in table.rows.values() {
                assert!(table.form(row.text).is_some(), "{}", row.text);
            }
        }
    }
}
