//! Decodes a word from a table of forms, such as `gpuinst-sass/isa` generates. `docs/decoder.md` describes both.

mod form;
mod parse;

pub use form::Decoded;
pub(crate) use form::Form;
pub(crate) use parse::LazyTable;
