//! Device memory that an exclusive launch borrows. Allocating and freeing take a millisecond each, so a little is kept.

use gpuinst_cuda::{self as cuda, Driver};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

const KEPT_BYTES: u64 = 4 << 20;
const ALIGNMENT: u64 = 256;

/// Only one launch borrows at a time, since that holds the launch barrier.
#[derive(Default)]
pub struct Scratch(Mutex<FxHashMap<u64, OfContext>>);

#[derive(Default)]
struct OfContext {
    kept: Option<u64>,
    /// The bytes of that which are in use.
    used: u64,
    larger: Vec<u64>,
}

impl Scratch {
    /// In the current context, which has this `id`.
    pub fn take(&self, driver: &dyn Driver, id: u64, bytes: u64) -> cuda::Result<u64> {
        let (mut all, bytes) = (self.0.lock(), bytes.max(1));
        let OfContext { kept, used, larger } = all.entry(id).or_default();
        if bytes <= KEPT_BYTES - *used {
            *kept = kept.or_else(|| driver.alloc(KEPT_BYTES as usize).ok());
            if let Some(kept) = *kept {
                return Ok(kept + std::mem::replace(used, (*used + bytes).next_multiple_of(ALIGNMENT)));
            }
        }
        driver.alloc(bytes as usize).inspect(|&address| larger.push(address))
    }

    /// Takes back all that has been taken in a context, which is idle.
    pub fn give_back(&self, driver: &dyn Driver, id: u64) {
        let larger = self.0.lock().get_mut(&id).map(|it| {
            it.used = 0;
            std::mem::take(&mut it.larger)
        });
        // It fails only in a context that is past use.
        larger.into_iter().flatten().for_each(|address| drop(driver.free(address)));
    }

    /// While the GPU is idle.
    pub fn free_all(&self, driver: &dyn Driver) {
        let all = std::mem::take(&mut *self.0.lock()).into_values();
        all.flat_map(|it| it.kept.into_iter().chain(it.larger))
            .for_each(|address| drop(driver.free(address)));
    }

    /// The memory has gone with its context.
    pub fn forget(&self, id: u64) {
        self.0.lock().remove(&id);
    }
}
