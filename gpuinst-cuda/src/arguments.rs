//! The two ways in which a kernel's arguments are passed, and the driver's other structs for a launch.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;

use crate::handles::{Function, Stream};
use crate::sys::*;
use crate::types::{Error, Result, Shape, Substitute};

const END: usize = CU_LAUNCH_PARAM_END_AS_INT as usize;
const BUFFER_POINTER: usize = CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize;
const BUFFER_SIZE: usize = CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize;

/// The `Shape` in any of the driver's structs that has one. They all use the same names.
macro_rules! shape_of {
    ($it:expr) => {
        $crate::types::Shape {
            grid: [$it.gridDimX, $it.gridDimY, $it.gridDimZ],
            block: [$it.blockDimX, $it.blockDimY, $it.blockDimZ],
            shared_bytes: $it.sharedMemBytes,
        }
    };
}

/// The driver's struct `$name` with a `Shape` and these other fields. The rest is zero.
macro_rules! with_shape {
    ($name:ident, $shape:expr, $($field:ident: $value:expr),*) => {{
        let $crate::types::Shape { grid, block, shared_bytes } = $shape;
        let mut it = $name { sharedMemBytes: shared_bytes, $($field: $value,)* ..Default::default() };
        [it.gridDimX, it.gridDimY, it.gridDimZ] = grid;
        [it.blockDimX, it.blockDimY, it.blockDimZ] = block;
        it
    }};
}
pub(crate) use {shape_of, with_shape};

/// A launch as a call in progress has it, with pointers into the program's memory.
pub struct RawLaunch<'a> {
    pub function: Function,
    pub shape: Shape,
    pub stream: Stream,
    pub(crate) attributes: &'a [CUlaunchAttribute],
    pub(crate) arguments: Arguments,
}

pub fn cooperative_attribute() -> CUlaunchAttribute {
    let mut attribute = CUlaunchAttribute { id: CU_LAUNCH_ATTRIBUTE_COOPERATIVE, ..Default::default() };
    attribute.value.cooperative = 1;
    attribute
}

pub fn cluster_attribute([x, y, z]: [u32; 3]) -> CUlaunchAttribute {
    let mut attribute = CUlaunchAttribute { id: CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, ..Default::default() };
    let value = &mut attribute.value;
    (value.clusterDim.x, value.clusterDim.y, value.clusterDim.z) = (x, y, z);
    attribute
}

/// `kernelParams` and `extra`.
#[derive(Clone, Copy)]
pub struct Arguments {
    /// A pointer to each argument.
    pub list: *mut *mut c_void,
    /// Pairs of a key and a value, which give one packed buffer.
    pub extra: *mut *mut c_void,
}

/// Appends an argument of this `length`, which starts with `bytes`. The rest is zeros, up to a whole word.
pub(crate) fn push_words(words: &mut Vec<u64>, bytes: &[u8], length: usize) {
    let start = words.len();
    words.resize(start + length.div_ceil(8), 0);
    bytemuck::cast_slice_mut(&mut words[start..])[..bytes.len()].copy_from_slice(bytes);
}

/// All of them in one list, each padded with zeros to whole words.
pub fn argument_words(arguments: &[Vec<u8>]) -> Vec<u64> {
    let mut words = Vec::new();
    arguments.iter().for_each(|bytes| push_words(&mut words, bytes, bytes.len()));
    words
}

/// The reverse, for arguments as long as those in `like`.
pub fn split_words(mut words: &[u64], like: &[Vec<u8>]) -> Option<Vec<Vec<u8>>> {
    let next = |like: &Vec<u8>| {
        Some(bytemuck::cast_slice(words.split_off(..like.len().div_ceil(8))?)[..like.len()].to_vec())
    };
    like.iter().map(next).collect()
}

impl Arguments {
    /// Gives `visit` the bytes and the length of each, for a kernel with these `parameters`. A packed buffer may end early.
    ///
    /// # Safety
    /// The driver takes these pointers for that kernel, and they are still valid.
    pub unsafe fn read(self, parameters: &[Range<usize>], mut visit: impl FnMut(&[u8], usize)) -> Result<()> {
        // SAFETY: the caller's promise.
        let packed = unsafe { self.packed() };
        for (index, place) in parameters.iter().enumerate() {
            let bytes = match packed {
                Some(all) => &all[place.start.min(all.len())..place.end.min(all.len())],
                None if self.list.is_null() => {
                    return Err(Error { call: "a launch", name: "no arguments".into() });
                }
                // SAFETY: the list has a pointer for each parameter, to as many bytes as it takes.
                None => unsafe {
                    std::slice::from_raw_parts(self.list.add(index).read().cast(), place.len())
                },
            };
            visit(bytes, place.len());
        }
        Ok(())
    }

    /// The bytes of each.
    ///
    /// # Safety
    /// As for `read`.
    pub unsafe fn copy(self, parameters: &[Range<usize>]) -> Result<Vec<Vec<u8>>> {
        let mut all = Vec::with_capacity(parameters.len());
        let copy = |bytes: &[u8], length| {
            let mut argument = bytes.to_vec();
            argument.resize(length, 0);
            all.push(argument);
        };
        // SAFETY: the caller's promise.
        unsafe { self.read(parameters, copy) }.map(|()| all)
    }

    /// The packed buffer, if the arguments come as one.
    ///
    /// # Safety
    /// The pointers are what the program gave to the driver call in progress.
    pub unsafe fn packed<'a>(self) -> Option<&'a [u8]> {
        let (mut buffer, mut size, mut item) = (null_mut::<u8>(), null_mut::<usize>(), self.extra);
        // SAFETY: the driver would read the same list, size and buffer.
        unsafe {
            while self.list.is_null() && !item.is_null() && *item as usize != END {
                match *item as usize {
                    BUFFER_POINTER => buffer = item.add(1).read().cast(),
                    BUFFER_SIZE => size = item.add(1).read().cast(),
                    _ => return None,
                }
                item = item.add(2);
            }
            (!buffer.is_null() && !size.is_null()).then(|| std::slice::from_raw_parts(buffer, *size))
        }
    }
}

/// Room for a launch's arguments with one more added. It must not move until the launch returns.
#[derive(Default)]
pub struct Extended {
    list: Vec<*mut c_void>,
    bytes: Vec<u8>,
    size: usize,
}

impl Extended {
    /// `None` if the program's arguments are such that the driver may reject them.
    ///
    /// # Safety
    /// `original` is what the program gave to a launch of the kernel that `substitute` replaces.
    pub unsafe fn extend(&mut self, original: Arguments, substitute: &Substitute) -> Option<Arguments> {
        let Some(parameter) = substitute.parameter else { return Some(original) };
        self.list.clear();
        self.bytes.clear();
        // SAFETY: the caller's promise.
        if let Some(packed) = unsafe { original.packed() } {
            // The driver rejects a buffer that is too long, and would not see that in ours.
            (packed.len() <= parameter.original_bytes).then_some(())?;
            self.bytes.extend_from_slice(packed);
            self.bytes.resize(parameter.offset, 0);
            substitute.append_argument(&mut self.bytes);
            self.size = self.bytes.len();
            let (buffer, size) = (self.bytes.as_mut_ptr().cast(), (&raw mut self.size).cast());
            self.list.extend([BUFFER_POINTER as _, buffer, BUFFER_SIZE as _, size, END as _]);
            return Some(Arguments { list: null_mut(), extra: self.list.as_mut_ptr() });
        }
        if parameter.ordinal > 0 {
            if original.list.is_null() {
                return None;
            }
            // SAFETY: the list has a pointer for each parameter of the original kernel.
            self.list
                .extend_from_slice(unsafe { std::slice::from_raw_parts(original.list, parameter.ordinal) });
        }
        substitute.append_argument(&mut self.bytes);
        self.list.push(self.bytes.as_mut_ptr().cast());
        let extra = if original.list.is_null() { null_mut() } else { original.extra };
        Some(Arguments { list: self.list.as_mut_ptr(), extra })
    }
}

#[cfg(test)]
mod tests {
    use gpuinst_sass::{Destination, Parameter};

    use super::*;

    fn substitute(ordinal: usize, offset: usize) -> Substitute {
        let destination = Destination { address: 0x1122, sets: 4, stride: 128 };
        Substitute {
            function: Function(9),
            parameter: Some(Parameter { ordinal, offset, original_bytes: offset.saturating_sub(4) }),
            destination,
            words: Vec::new(),
        }
    }

    const VALUE: [u8; 16] = [0x22, 0x11, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0, 128, 0, 0, 0];

    #[test]
    fn a_packed_buffer_is_padded_and_extended_unless_it_is_too_long() {
        let (mut bytes, mut size) = ([1_u8, 2, 3, 4], 4_usize);
        let mut extra: [*mut c_void; 5] =
            [2 as _, (&raw mut size).cast(), 1 as _, bytes.as_mut_ptr().cast(), null_mut()];
        let mut room = Extended::default();
        // SAFETY: the pointers are to the arrays above, and then into `room`.
        let packed = unsafe {
            let original = Arguments { list: null_mut(), extra: extra.as_mut_ptr() };
            room.extend(original, &substitute(1, 8)).unwrap().packed().unwrap()
        };
        assert_eq!(packed, [&[1, 2, 3, 4, 0, 0, 0, 0][..], &VALUE].concat());
        let original = Arguments { list: null_mut(), extra: extra.as_mut_ptr() };
        // SAFETY: as above.
        assert!(unsafe { room.extend(original, &substitute(1, 7)) }.is_none());
    }

    #[test]
    fn each_argument_starts_a_word() {
        let arguments = [vec![1, 2], vec![], (1..=9).collect()];
        let words = argument_words(&arguments);
        assert_eq!(words, [0x0201, 0x0807_0605_0403_0201, 9]);
        assert_eq!(split_words(&words, &arguments).unwrap(), arguments);
        assert_eq!(split_words(&words[..2], &arguments), None);
    }

    #[test]
    fn only_a_kernel_without_parameters_may_come_without_arguments() {
        let (mut room, none) = (Extended::default(), Arguments { list: null_mut(), extra: null_mut() });
        // SAFETY: null pointers are never read, and the new list points into `room`.
        unsafe {
            assert!(room.extend(none, &substitute(2, 16)).is_none());
            assert_eq!(*room.extend(none, &substitute(0, 0)).unwrap().list.read().cast::<[u8; 16]>(), VALUE);
        }
    }
}
