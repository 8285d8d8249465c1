//! Times every launch, copy and memset.

#![forbid(unsafe_code)]

use gpuinst_core::{Init, Result, Tool};

/// The start and the duration of each unchanged launch, copy and memset.
#[gpuinst_core::tool]
#[derive(Default)]
struct Profile;

impl Tool for Profile {
    fn at_init(&mut self, init: &mut Init) -> Result<()> {
        init.time_launches();
        Ok(())
    }
}
