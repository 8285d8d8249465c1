//! As much of the structure of PTX as it takes to see what a function uses.

use std::collections::HashMap;

/// The functions and variables of a PTX file, by name.
#[derive(Debug, Default)]
pub struct Module<'a>(HashMap<&'a str, Item<'a>>);

/// A function or variable.
#[derive(Debug, Default)]
pub struct Item<'a> {
    /// The words before its name, such as `.extern` and `.func`.
    pub directives: Vec<&'a str>,
    /// The words of its body or initialiser: opcodes, directives and operands.
    pub words: Vec<&'a str>,
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (mut module, mut item, mut name) = (Self::default(), Item::default(), None);
        let (mut braces, mut parentheses) = (0, 0);
        for token in text.lines().filter(|line| !is_setting(line)).flat_map(tokens) {
            match token {
                "{" => braces += 1,
                "}" => braces -= 1,
                "(" => parentheses += 1,
                ")" => parentheses -= 1,
                ";" => {}
                word if name.is_some() => item.words.push(word),
                word if parentheses > 0 || word.starts_with(|c: char| c == '.' || c.is_ascii_digit()) => {
                    item.directives.push(word)
                }
                word => name = Some(word),
            }
            if braces == 0 && matches!(token, "}" | ";") {
                // A definition follows its declaration, and so replaces it.
                let finished = std::mem::take(&mut item);
                module.0.extend(name.take().map(|name| (name, finished)));
            }
        }
        module
    }

    pub fn get(&self, name: &str) -> Option<&Item<'a>> {
        self.0.get(name)
    }
}

/// These end with their line, and not with a semicolon.
fn is_setting(line: &str) -> bool {
    [".version", ".target", ".address_size", ".file"].iter().any(|name| line.trim_start().starts_with(name))
}

/// The words, brackets and semicolons of a line.
fn tokens(line: &str) -> impl Iterator<Item = &str> {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || "_$.%".contains(c);
    let pieces = line.split("//").next().unwrap_or_default().split_inclusive(move |c| !is_in_word(c));
    let split = pieces.flat_map(move |piece| {
        <[&str; 2]>::from(piece.split_at(piece.trim_end_matches(|c| !is_in_word(c)).len()))
    });
    split.filter(move |token| token.starts_with(|c| is_in_word(c) || "{}();".contains(c)))
}
