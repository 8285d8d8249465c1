//! What all the contexts of a process share.

use anyhow::Result;
use crossbeam_utils::CachePadded;
use gpuinst_api::internal::DeviceMemory;
use gpuinst_cuda::{Context, Driver, Request, Stream};

use super::barrier::Barrier;
use super::captures::Captures;
use super::green::GreenContexts;
use crate::block_memory::{self, Taken};
use crate::progress::Progress;

pub struct Process {
    pub driver: &'static dyn Driver,
    pub memory: DriverMemory,
    pub captures: Captures,
    pub barrier: CachePadded<Barrier>,
    pub green: GreenContexts,
    pub progress: Progress,
}

impl Process {
    pub fn new(driver: &'static dyn Driver) -> Self {
        let (captures, barrier, green, progress) = Default::default();
        Self { driver, memory: DriverMemory(driver), captures, barrier, green, progress }
    }

    /// A captured launch only adds a node to a graph. It is seen when the graph is replayed.
    pub fn is_captured(&self, stream: Stream) -> bool {
        self.captures.any() && self.driver.is_capturing(stream)
    }

    /// Notes the end of a capture, after a call that may have ended one.
    pub fn follow_captures(&self, request: Request, has_succeeded: bool) {
        match request {
            // Many errors end a capture and others do not, so the driver is asked. The legacy stream cannot be
            // captured, and only tells of the others.
            Request::BeginCapture(stream) | Request::EndCapture(stream)
                if stream == Stream::LEGACY || !self.driver.is_capturing(stream) =>
            {
                self.captures.end_on(stream)
            }
            Request::DestroyStream(stream) if has_succeeded => self.captures.end_on(stream),
            _ => {}
        }
    }

    /// The green context that `stream` belongs to on this thread, if it belongs to one.
    pub fn green_of(&self, stream: Stream) -> Option<Context> {
        self.green.of_stream(self.driver, stream)
    }

    pub fn is_stream_of(&self, context: Context, stream: Stream) -> bool {
        let is_default = stream == Stream::LEGACY || stream == Stream::PER_THREAD;
        is_default || self.driver.context_of(stream).map(|it| self.green.owner(it)) == Ok(context)
    }
}

/// The memory of the current context, for tools.
pub struct DriverMemory(pub &'static dyn Driver);

impl DeviceMemory for DriverMemory {
    fn alloc_zeroed(&self, bytes: usize, stream: Stream) -> Result<u64> {
        let address = self.0.alloc_zeroed(bytes, stream)?;
        block_memory::note(|| self.0.context_of(stream).ok(), Taken::Device(address));
        Ok(address)
    }

    fn read(&self, from: u64, bytes: &mut [u8], stream: Stream) -> Result<()> {
        Ok(self.0.read(from, bytes, stream)?)
    }

    fn alloc_managed(&self, bytes: usize, stream: Stream) -> Result<u64> {
        let address = self.0.alloc_managed(bytes, stream)?;
        block_memory::note(|| self.0.context_of(stream).ok(), Taken::Device(address));
        Ok(address)
    }

    fn read_managed(&self, from: u64, bytes: &mut [u8]) -> Result<()> {
        self.0.read_managed(from, bytes);
        Ok(())
    }

    fn write(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()> {
        Ok(self.0.write(to, bytes, stream)?)
    }

    fn send(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()> {
        Ok(self.0.send(to, bytes, stream)?)
    }

    fn fill(&self, to: u64, byte: u8, count: usize, stream: Stream) -> Result<()> {
        Ok(self.0.fill(to, byte, count, stream)?)
    }
}
