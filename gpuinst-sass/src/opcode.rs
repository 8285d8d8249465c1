//! Opcode names, interned so that grouping instructions by opcode costs no string work.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use once_cell::sync::Lazy;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

/// An opcode with its modifiers, spelt as nvdisasm spells it: `LDG.E.64`.
#[derive(Clone, Copy)]
pub struct Opcode(&'static Name);

struct Name {
    text: Box<str>,
    family: Option<Opcode>,
}

static NAMES: Lazy<RwLock<FxHashMap<&'static str, Opcode>>> = Lazy::new(RwLock::default);

impl Opcode {
    /// The opcode that is spelt `text`. Each distinct spelling is kept until the process ends.
    pub fn new(text: &str) -> Self {
        if let Some(&known) = NAMES.read().get(text) {
            return known;
        }
        let family = text.split_once('.').map(|(family, _)| Self::new(family));
        let mut names = NAMES.write();
        names.get(text).copied().unwrap_or_else(|| {
            let opcode = Self(Box::leak(Box::new(Name { text: text.into(), family })));
            names.insert(opcode.as_str(), opcode);
            opcode
        })
    }

    /// The full spelling: `LDG.E.64`.
    pub fn as_str(self) -> &'static str {
        &self.0.text
    }

    /// The opcode without its modifiers: `LDG`.
    pub fn family(self) -> Self {
        self.0.family.unwrap_or(self)
    }

    /// The modifiers in order, without their dots: `E`, `64`.
    pub fn modifiers(self) -> impl Iterator<Item = &'static str> {
        self.as_str().split('.').skip(1)
    }
}

impl PartialEq for Opcode {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Opcode {}

impl Hash for Opcode {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl Ord for Opcode {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for Opcode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<Opcode> for &'static str {
    fn from(opcode: Opcode) -> Self {
        opcode.as_str()
    }
}

impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
