//! The device memory that the runtime takes from the program: more counters when they are needed, a larger
//! stack for instrumented code, and giving both back when the program needs the room.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use gpuinst_cuda::{Error, Result, Stream};
use parking_lot::Mutex;

use super::idle::IdleWait;
use super::pool::{Lease, Pool, SEGMENT_BYTES, Size, Term};
use super::process::Process;
use crate::progress::GPU_POLL;

/// With less than this left on the GPU, the pool does not grow, and an allocation gets what we can spare.
const MARGIN_BYTES: u64 = 64 << 20;
/// An allocation waits this long for the GPU to be idle, which giving memory back needs.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Footprint {
    pub pool: Pool,
    process: &'static Process,
    /// Our own.
    stream: Stream,
    /// The program's limit on the stack, and what we have raised it to. After we have lowered it, a launch may bring that back.
    raised_stack: Mutex<Option<(u32, u32)>>,
    /// What was free when the driver was last asked, less all that the program has asked for since.
    free_bytes: AtomicU64,
    growing: Mutex<()>,
    /// How often the pool could not grow.
    refusals: AtomicU64,
}

impl Footprint {
    pub fn new(process: &'static Process, stream: Stream) -> Self {
        let (pool, raised_stack, free_bytes, growing, refusals) = Default::default();
        Self { pool, process, stream, raised_stack, free_bytes, growing, refusals }
    }

    /// Adds a zeroed segment to the pool. The program's kernels may keep that from ending for any length of time, so
    /// it polls until `gives_up`.
    pub fn add_segment(&self, mut gives_up: impl FnMut() -> bool) -> Result<()> {
        let driver = self.process.driver;
        let address = driver.alloc(SEGMENT_BYTES)?;
        self.free_bytes.store(0, Relaxed);
        driver.fill(address, 0, SEGMENT_BYTES, self.stream)?;
        while !driver.is_idle(self.stream)? {
            thread::sleep(GPU_POLL);
            if gives_up() {
                return Err(Error { call: "cuMemsetD8Async", name: "no end in time".into() });
            }
        }
        self.pool.add_segment(address);
        Ok(())
    }

    fn has_room_to_grow(&self) -> bool {
        self.process.driver.capacity().is_ok_and(|it| it.free >= SEGMENT_BYTES as u64 + MARGIN_BYTES)
    }

    pub fn wants_to_grow(&self) -> bool {
        self.pool.is_short.load(Relaxed)
    }

    /// On the worker, because allocating may wait for a kernel that waits for the program's next launch.
    pub fn grow(&self, gives_up: impl FnMut() -> bool) {
        let _growing = self.growing.lock();
        if self.wants_to_grow() && !(self.has_room_to_grow() && self.add_segment(gives_up).is_ok()) {
            self.refusals.fetch_add(1, Relaxed);
        }
        self.pool.is_short.store(false, Relaxed);
    }

    /// Memory for a graph node. If the pool is full and the GPU is not, it waits for the worker to add a segment.
    pub fn lease_to_node(&self, size: Size, gives_up: impl Fn() -> bool) -> Option<Lease> {
        let (mut lease, refusals) = (self.pool.lease(size, Term::Graph), self.refusals.load(Relaxed));
        if lease.is_none() && self.has_room_to_grow() {
            self.process.progress.wait_until(|| {
                lease = self.pool.lease(size, Term::Graph);
                let is_over = lease.is_some() || self.refusals.load(Relaxed) != refusals || gives_up();
                self.pool.is_short.fetch_or(!is_over, Relaxed);
                is_over
            });
        }
        lease
    }

    /// Gives each thread `bytes` of stack, while the GPU is idle. The driver would do so at the launch, and would
    /// then wait for kernels that may be waiting for that launch. If there is no room, it rejects the launch.
    pub fn reserve_stack(&self, bytes: u32) {
        let driver = self.process.driver;
        let Some(limit) = driver.stack_limit().ok().filter(|&limit| limit < bytes) else { return };
        let raise = || driver.set_stack_limit(bytes).and_then(|()| driver.stack_limit());
        let raised = raise().or_else(|_| {
            self.free_idle_segments();
            raise()
        });
        let mut known = self.raised_stack.lock();
        let own = known.filter(|&(_, raised)| raised == limit).map_or(limit, |(own, _)| own);
        raised.into_iter().for_each(|raised| *known = Some((own, raised)));
        self.free_bytes.store(0, Relaxed);
    }

    /// The program's limit on the stack and ours, while ours is in force.
    fn raised_stack(&self) -> Option<(u32, u32)> {
        let known = *self.raised_stack.lock();
        known.filter(|&(_, raised)| self.process.driver.stack_limit() == Ok(raised))
    }

    /// The bytes of stack that each thread has beyond the program's limit.
    pub fn added_stack(&self) -> u32 {
        self.raised_stack().map_or(0, |(own, raised)| raised.saturating_sub(own))
    }

    /// The program is about to ask for so many `bytes` of device memory. `needed_stack` gives what its own kernels
    /// would have raised the limit on the stack to.
    pub fn before_allocation(&self, bytes: u64, idle: &IdleWait, needed_stack: impl FnOnce() -> u32) {
        let Process { driver, captures, .. } = self.process;
        let has_room = |free: u64| free.checked_sub(bytes).filter(|&left| left >= MARGIN_BYTES);
        if self.free_bytes.fetch_update(Relaxed, Relaxed, has_room).is_ok() || captures.any() {
            return;
        }
        let left = driver.capacity().ok().and_then(|it| has_room(it.free));
        self.free_bytes.store(left.unwrap_or(0), Relaxed);
        if left.is_some() {
            return;
        }
        // The worker must not be taking more meanwhile.
        let _growing = self.growing.try_lock_for(RELEASE_TIMEOUT);
        self.pool.is_short.store(false, Relaxed);
        if self.added_stack() > 0 || self.pool.has_idle_segments() {
            // If the GPU stays busy, the program has to do with what is free.
            drop(idle.run(RELEASE_TIMEOUT, || {
                self.free_idle_segments();
                self.raised_stack().map(|(own, _)| driver.set_stack_limit(own.max(needed_stack())))
            }));
        }
    }

    /// Only while the GPU is idle.
    fn free_idle_segments(&self) {
        // It fails only in a context that is past use.
        for address in self.pool.take_idle_segments() {
            drop(self.process.driver.free(address));
        }
    }
}
