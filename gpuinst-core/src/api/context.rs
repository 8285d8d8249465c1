//! A CUDA context, and device memory that lives as long as it does.

use std::marker::PhantomData;

use anyhow::{Context as _, ensure};
use bytemuck::Pod;

use crate::Result;
use crate::cuda::{Device, Driver, Stream};

/// One of the program's contexts. What a tool does here waits for none of the program's streams.
pub struct Context<'a> {
    pub(crate) id: u64,
    pub(crate) device: &'a Device,
    pub(crate) driver: &'a dyn Driver,
    pub(crate) stream: Stream,
}

/// Plain device memory that is freed when its context ends.
#[derive(Debug)]
pub struct ContextBuffer<T> {
    context_id: u64,
    address: u64,
    length: usize,
    element: PhantomData<fn() -> T>,
}

impl<T> ContextBuffer<T> {
    /// Its address on the device.
    pub fn address(&self) -> u64 {
        self.address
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

    /// The number in `sm_90`.
    pub fn architecture(&self) -> u32 {
        self.device.architecture
    }

    /// Allocates `length` zeroed elements.
    pub fn alloc<T: Pod>(&self, length: usize) -> Result<ContextBuffer<T>> {
        let bytes = length.checked_mul(size_of::<T>()).context("the size of a buffer overflows")?;
        let address = self.driver.alloc_zeroed(bytes.max(1), self.stream)?;
        Ok(ContextBuffer { context_id: self.id, address, length, element: PhantomData })
    }

    /// Copies `values` to the start of `buffer`.
    pub fn write<T: Pod>(&self, buffer: &ContextBuffer<T>, values: &[T]) -> Result<()> {
        self.check(buffer)?;
        ensure!(
            values.len() <= buffer.length,
            "{} values do not fit in a buffer of {}",
            values.len(),
            buffer.length
        );
        Ok(self.driver.write(buffer.address, bytemuck::cast_slice(values), self.stream)?)
    }

    /// Copies all of `buffer` back.
    pub fn read<T: Pod>(&self, buffer: &ContextBuffer<T>) -> Result<Vec<T>> {
        self.check(buffer)?;
        let mut values = vec![T::zeroed(); buffer.length];
        self.driver.read(buffer.address, bytemuck::cast_slice_mut(&mut values), self.stream)?;
        Ok(values)
    }

    fn check<T>(&self, buffer: &ContextBuffer<T>) -> Result<()> {
        ensure!(buffer.context_id == self.id, "the buffer belongs to another context");
        Ok(())
    }
}
