//! Has a whole module use variables that lie elsewhere.

use super::cubin::Cubin;
use super::extract;
use super::variables::{self, Constant};
use crate::Refusal;

impl Cubin<'_> {
    /// Its `__constant__` variables, in the order of their bank.
    #[doc(hidden)]
    pub fn constants(&self) -> Vec<Constant> {
        variables::constants(&self.elf)
    }

    /// The same module, using the variables at the addresses that `address_of` gives and none of its own.
    /// It keeps its source lines, and a bank of constants that the caller must fill. `None` if it has no
    /// variables.
    #[doc(hidden)]
    pub fn with_variables_at(
        &self,
        address_of: &mut dyn FnMut(&str) -> Option<u64>,
    ) -> Result<Option<Vec<u8>>, Refusal> {
        if !self.elf.sections.iter().any(variables::is_global) {
            return Ok(None);
        }
        // The second encoding of the code would still name the module's own.
        let kept = extract::select(&self.elf, |_, section| !extract::is_second_encoding(section))?;
        Ok(Some(variables::share(kept, address_of)?.write()))
    }
}
