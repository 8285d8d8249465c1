//! Saves the memory that a launch can change, so that it can be run again from the same.

use anyhow::{Result, ensure};
use gpuinst_api::CodeObject;
use gpuinst_api::internal::{Code, Image};
use gpuinst_cuda::Target;
use gpuinst_sass::{Outside, Space};

use super::exclusive::{Exclusive, Isolation, check_code};
use super::scope::{Scopes, Unsaved};
use super::snapshot::Snapshot;
use crate::context::ContextState;
use crate::interface::{Backend, Extension};

pub struct Undo {
    pub isolation: &'static Isolation,
    engine: &'static dyn Backend,
    scopes: Scopes,
}

/// The memory before a launch.
pub struct Saved {
    pub snapshot: Snapshot,
    unsaved: Option<Unsaved>,
}

/// Fails if a kernel has effects beyond memory, or uses one of the `untracked` spaces.
pub fn check_repeatable(code: &Code, untracked: &[Space]) -> Result<()> {
    ensure!(
        code.kernel.outside() != Outside::Driver,
        "it may call the driver's code, such as printf or malloc"
    );
    check_code(code, untracked)
}

impl Undo {
    pub fn new(isolation: &'static Isolation, engine: &'static dyn Backend) -> Self {
        Self { isolation, engine, scopes: Scopes::default() }
    }

    pub fn save(&self, exclusive: &Exclusive) -> Result<Saved> {
        let (stretches, unsaved) = self.scopes.choose(exclusive)?;
        Ok(Saved { snapshot: Snapshot::new(exclusive, stretches)?, unsaved })
    }

    /// Waits for the launch's first run. Fails if restoring `saved` would not undo that.
    pub fn confirm(&self, exclusive: &Exclusive, saved: &Saved) -> Result<()> {
        exclusive.wait()?;
        saved.unsaved.iter().try_for_each(|unsaved| self.scopes.check_unsaved(exclusive, unsaved))
    }
}

impl Extension for Undo {
    fn cubin_loaded(&self, image: &Image) {
        self.scopes.heap.note(image);
    }

    /// NVBit shows no loads, and a kernel that is not selected can allocate too.
    fn kernel_found(&self, _: &ContextState, target: &Target) -> Option<CodeObject> {
        self.engine.cubin(target).iter().for_each(|image| self.cubin_loaded(image));
        None
    }
}
