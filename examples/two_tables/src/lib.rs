//! Keeps one table for the whole context and one for each launch, side by side.
//!
//!     cargo build --release -p two_tables
//!     target/release/gpuinst run target/release/libtwo_tables.so -- ./app

#![forbid(unsafe_code)]

use gpuinst_core::{AccessKind, Context, ContextBuffer, Finished, Function, LaunchBuffer, Output, Plan};
use gpuinst_core::{Result, Space, Tool};

gpuinst_core::include_probes!();

/// The bytes that threads load from and store to global memory.
#[gpuinst_core::tool]
#[derive(Default)]
struct TwoTables {
    /// Allocated once. All launches add to it, and its address is built into their code.
    of_context: ContextBuffer<probes::Traffic>,
    /// Each launch gets its own, zeroed, and is told the address when it starts.
    of_launch: LaunchBuffer<probes::Traffic>,
}

impl Tool for TwoTables {
    fn at_ctx_init(&self, context: &Context) -> Result<()> {
        context.alloc(&self.of_context, 1)
    }

    fn instrument_function(&self, function: &Function, plan: &mut Plan) -> Result<()> {
        for at in function.instructions() {
            for access in at.accesses().into_iter().filter(|access| access.space == Space::Global) {
                let (AccessKind::Load | AccessKind::Store, Some(bytes)) = (access.kind, access.bytes) else {
                    continue;
                };
                let is_store = access.kind == AccessKind::Store;
                plan.before(
                    at,
                    probes::count_bytes(is_store, bytes, &self.of_context, &self.of_launch).if_guard(),
                );
            }
        }
        Ok(())
    }

    fn after_launch(&self, launch: &Finished, out: &mut Output) -> Result<()> {
        report(out, "launch", &launch.buffer(&self.of_launch))
    }

    fn at_ctx_term(&self, context: &Context, out: &mut Output) -> Result<()> {
        report(out, "context", &context.read(&self.of_context)?)
    }
}

fn report(out: &mut Output, name: &'static str, traffic: &[probes::Traffic]) -> Result<()> {
    out.histogram(name, traffic.iter().flat_map(|bytes| [("loaded", bytes.loaded), ("stored", bytes.stored)]))
}
