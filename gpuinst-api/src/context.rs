//! A CUDA context, and device memory that lives as long as it does.

use std::marker::PhantomData;

use anyhow::{Context as _, ensure};
use bytemuck::Pod;
use gpuinst_cuda::{Device, Stream};
use parking_lot::Mutex;

use crate::Result;
use crate::arg::{Arg, Lowered, Pointer, Source};
use crate::key::Addresses;

/// How a context's memory is reached.
#[doc(hidden)]
pub trait DeviceMemory: Sync {
    fn alloc_zeroed(&self, bytes: usize, stream: Stream) -> Result<u64>;
    fn alloc_managed(&self, bytes: usize, stream: Stream) -> Result<u64>;
    fn read(&self, from: u64, bytes: &mut [u8], stream: Stream) -> Result<()>;
    fn read_managed(&self, from: u64, bytes: &mut [u8]) -> Result<()>;
    fn write(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()>;
    /// Unlike `write`, these two do not wait.
    fn send(&self, to: u64, bytes: &[u8], stream: Stream) -> Result<()>;
    fn fill(&self, to: u64, byte: u8, count: usize, stream: Stream) -> Result<()>;
}

/// One of the program's contexts. What a tool does here waits for none of the program's streams.
pub struct Context<'a> {
    #[doc(hidden)]
    pub id: u64,
    #[doc(hidden)]
    pub device: &'a Device,
    #[doc(hidden)]
    pub memory: &'a dyn DeviceMemory,
    #[doc(hidden)]
    pub stream: Stream,
}

/// An array in device memory, of which each context has its own from [`Context::alloc`] until
/// it ends. A plan builds its address into the code.
#[derive(Debug)]
pub struct ContextBuffer<T> {
    addresses: Addresses,
    /// The ids of the contexts in which it is managed memory.
    managed: Mutex<Vec<u64>>,
    element: PhantomData<fn() -> T>,
}

impl<T> Default for ContextBuffer<T> {
    fn default() -> Self {
        Self { addresses: Addresses::default(), managed: Mutex::default(), element: PhantomData }
    }
}

impl<T: Pod> ContextBuffer<T> {
    /// A pointer to the element with this index. `&buffer` points to the first.
    pub fn at(&self, index: usize) -> Pointer<T> {
        let addresses = self.addresses.clone();
        Pointer::new(Source::Context { addresses, element_bytes: size_of::<T>(), index })
    }
}

impl<T: Pod> Arg<Pointer<T>> for &ContextBuffer<T> {
    fn lower(self) -> Lowered {
        self.at(0).lower()
    }
}

impl Context<'_> {
    /// A number that no other context in this process has had.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The ordinal of its GPU, as CUDA counts them.
    pub fn device(&self) -> u32 {
        self.device.ordinal
    }

    /// The name of its GPU.
    pub fn device_name(&self) -> &str {
        &self.device.name
    }

    /// Its GPU's attributes and peak rates.
    pub fn gpu(&self) -> &Device {
        self.device
    }

    /// The number in `sm_90`.
    pub fn architecture(&self) -> u32 {
        self.device.architecture
    }

    /// Gives `buffer` `length` zeroed elements in this context.
    pub fn alloc<T: Pod>(&self, buffer: &ContextBuffer<T>, length: usize) -> Result<()> {
        self.alloc_with(buffer, length, |bytes| self.memory.alloc_zeroed(bytes, self.stream))
    }

    /// The same in managed memory, which [`read`](Self::read) reads without a call to the driver. Such a call waits
    /// for as long as the program is in one of its own, which is for ever if a kernel hangs. Each read takes the
    /// pages from the GPU, so this is for a buffer that is seldom read.
    pub fn alloc_managed<T: Pod>(&self, buffer: &ContextBuffer<T>, length: usize) -> Result<()> {
        self.alloc_with(buffer, length, |bytes| self.memory.alloc_managed(bytes, self.stream))?;
        buffer.managed.lock().push(self.id);
        Ok(())
    }

    fn alloc_with<T>(
        &self,
        buffer: &ContextBuffer<T>,
        length: usize,
        alloc: impl FnOnce(usize) -> Result<u64>,
    ) -> Result<()> {
        ensure!(
            buffer.addresses.in_context(self.id).is_err(),
            "the buffer is allocated in this context already"
        );
        let bytes = length.checked_mul(size_of::<T>()).context("the size of a buffer overflows")?;
        let address = alloc(bytes.max(1))?;
        buffer.addresses.0.lock().insert(self.id, (address, length));
        Ok(())
    }

    /// The address of `buffer` in this context.
    pub fn address<T>(&self, buffer: &ContextBuffer<T>) -> Result<u64> {
        Ok(buffer.addresses.in_context(self.id)?.0)
    }

    /// Copies `values` to the start of `buffer`.
    pub fn write<T: Pod>(&self, buffer: &ContextBuffer<T>, values: &[T]) -> Result<()> {
        self.write_at(buffer, 0, values)
    }

    /// Copies `values` into `buffer`, from the element with this index on.
    pub fn write_at<T: Pod>(&self, buffer: &ContextBuffer<T>, index: usize, values: &[T]) -> Result<()> {
        let address = self.address_of(buffer, index, values.len())?;
        self.memory.write(address, bytemuck::cast_slice(values), self.stream)
    }

    /// The address of `count` elements of `buffer` from `index` on.
    pub(crate) fn address_of<T>(&self, buffer: &ContextBuffer<T>, index: usize, count: usize) -> Result<u64> {
        let (address, length) = buffer.addresses.in_context(self.id)?;
        let from = if index == 0 { String::new() } else { format!(" from element {index} on") };
        ensure!(
            index.saturating_add(count) <= length,
            "{count} values do not fit in a buffer of {length}{from}"
        );
        Ok(address + (index * size_of::<T>()) as u64)
    }

    /// Copies all of `buffer` back.
    pub fn read<T: Pod>(&self, buffer: &ContextBuffer<T>) -> Result<Vec<T>> {
        let (address, length) = buffer.addresses.in_context(self.id)?;
        let mut values = vec![T::zeroed(); length];
        let bytes = bytemuck::cast_slice_mut(&mut values);
        match buffer.managed.lock().contains(&self.id) {
            true => self.memory.read_managed(address, bytes)?,
            false => self.memory.read(address, bytes, self.stream)?,
        }
        Ok(values)
    }
}
