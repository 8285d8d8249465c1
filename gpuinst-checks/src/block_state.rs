//! The host's side of block_state.cuh, which gives each running thread block memory of its own.

use std::collections::HashMap;

use gpuinst_core::{Context, ContextBuffer, Finding, Launch, LaunchBuffer, LaunchValue, Result, Starting};
use parking_lot::Mutex;

const BLOCK_ENTRIES: u64 = 8192;
const BITMAP_BYTES: usize = 8192;
const UNITS_IN_ARENA: usize = 64;

#[derive(Default)]
pub struct BlockStates {
    pub pool: ContextBuffer<u8>,
    pub arenas: LaunchValue<u32>,
    pub blocks: LaunchBuffer<u64>,
    /// By the id of the context.
    arena_counts: Mutex<HashMap<u64, u32>>,
}

impl BlockStates {
    /// The blocks that fit on one SM take at most one and three quarter arenas.
    pub fn open(&self, context: &Context, unit_bytes: usize) -> Result<()> {
        let arenas = (context.gpu().sms as usize * 7).div_ceil(4).clamp(2, BITMAP_BYTES / 8);
        self.arena_counts.lock().insert(context.id(), arenas as u32);
        context.alloc(&self.pool, BITMAP_BYTES + arenas * UNITS_IN_ARENA * unit_bytes)
    }

    pub fn reserve(&self, launch: &mut Starting) {
        let blocks = launch.grid().into_iter().map(u64::from).product::<u64>();
        // Kernels can change the grid of some nodes.
        let entries = if launch.is_conditional() { BLOCK_ENTRIES } else { blocks.min(BLOCK_ENTRIES) };
        launch.reserve(&self.blocks, entries as usize);
        launch.set(&self.arenas, self.arena_counts.lock().get(&launch.context_id()).copied().unwrap_or(0));
    }

    /// For a launch some of whose blocks got no memory.
    pub fn shortage(launch: &Launch) -> Finding {
        Finding::error("not checked")
            .about(format!("the shadow of shared memory had no room for blocks of {}", launch.name()))
    }
}
