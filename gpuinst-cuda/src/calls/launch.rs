//! The driver calls that launch one kernel: what they launch, and how another kernel is put in its place.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ops::Range;
use std::ptr::null_mut;

use rustc_hash::FxHashMap;

use super::operands::elements;
use crate::arguments::{Arguments, Extended, RawLaunch, cooperative_attribute, push_words, shape_of};
use crate::driver::Driver;
use crate::handles::{Function, Stream};
use crate::sys::*;
use crate::types::{LaunchParams, Result, Shape, Substitute};

/// The arguments of such a call.
pub struct Launch<'a> {
    pub function: &'a mut Function,
    pub shape: Shape,
    pub stream: Stream,
    attributes: &'a [CUlaunchAttribute],
    list: &'a mut *mut *mut c_void,
    /// A cooperative launch has none.
    extra: Option<&'a mut *mut *mut c_void>,
}

/// What a thread carries from the start of a launch to its end.
#[derive(Default)]
struct Carried {
    arguments: Extended,
    /// What the program had passed, if that has been replaced.
    original: Option<(Function, Arguments)>,
}

/// The places of each kernel's parameters, which take a driver call each, and the generation in which they hold.
type Places = (u64, FxHashMap<Function, Vec<Range<usize>>>);

thread_local! {
    /// Leaked, so that they have no destructor: programs launch kernels from their own destructors.
    static CARRIED: &'static RefCell<Carried> = Box::leak(Box::default());
    static PLACES: &'static RefCell<Places> = Box::leak(Box::default());
}

impl<'a> Launch<'a> {
    /// # Safety
    /// The program has passed these arguments to a call that is in progress. The same holds for the next two.
    pub unsafe fn plain(it: &'a mut cuLaunchKernel_params) -> Self {
        let (shape, stream, extra) = (shape_of!(it), it.hStream, Some(&mut it.extra));
        Self { function: &mut it.f, shape, stream, attributes: &[], list: &mut it.kernelParams, extra }
    }

    pub unsafe fn cooperative(it: &'a mut cuLaunchCooperativeKernel_params) -> Self {
        let (shape, stream) = (shape_of!(it), it.hStream);
        Self { function: &mut it.f, shape, stream, attributes: &[], list: &mut it.kernelParams, extra: None }
    }

    /// `None` without a configuration, which the driver rejects.
    pub unsafe fn configured(it: &'a mut cuLaunchKernelEx_params) -> Option<Self> {
        // SAFETY: the driver reads the same configuration and attributes.
        let config = unsafe { it.config.as_ref() }?;
        // SAFETY: as above.
        let attributes = unsafe { elements(config.attrs, config.numAttrs as usize) };
        let (shape, stream, extra) = (shape_of!(config), config.hStream, Some(&mut it.extra));
        Some(Self { function: &mut it.f, shape, stream, attributes, list: &mut it.kernelParams, extra })
    }

    fn arguments(&self) -> Arguments {
        Arguments { list: *self.list, extra: self.extra.as_deref().map_or(null_mut(), |extra| *extra) }
    }

    fn set(&mut self, function: Function, arguments: Arguments) {
        (*self.function, *self.list) = (function, arguments.list);
        self.extra.iter_mut().for_each(|extra| **extra = arguments.extra);
    }

    fn with_places<T>(
        &self,
        driver: &dyn Driver,
        generation: u64,
        work: impl FnOnce(&[Range<usize>]) -> T,
    ) -> T {
        PLACES.with(|places| {
            let (held_in, known) = &mut *places.borrow_mut();
            if std::mem::replace(held_in, generation) != generation {
                known.clear();
            }
            work(known.entry(*self.function).or_insert_with(|| driver.parameters(*self.function)))
        })
    }

    pub fn words(&self, driver: &dyn Driver, generation: u64, words: &mut Vec<u64>) -> Result<()> {
        words.clear();
        self.with_places(driver, generation, |places| {
            words.reserve(places.iter().map(|place| place.len().div_ceil(8)).sum());
            // SAFETY: the driver is about to read the same arguments.
            unsafe { self.arguments().read(places, |bytes, length| push_words(words, bytes, length)) }
        })
    }

    pub fn params(&self, driver: &dyn Driver, generation: u64) -> Result<LaunchParams> {
        // SAFETY: as in `words`.
        let arguments =
            self.with_places(driver, generation, |places| unsafe { self.arguments().copy(places) })?;
        let value = |id| self.attributes.iter().rfind(|it| it.id == id).map(|it| &it.value);
        // SAFETY: each id tells its member.
        let (cluster, cooperative) = unsafe {
            let cluster = value(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).map(|it| it.clusterDim);
            (cluster, value(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).is_some_and(|it| it.cooperative != 0))
        };
        let cluster = cluster.filter(|it| it.x != 0).map(|it| [it.x, it.y, it.z]);
        let cooperative = cooperative || self.extra.is_none();
        Ok(LaunchParams { shape: self.shape, arguments, cluster, cooperative })
    }

    pub fn substitute(&mut self, substitute: &Substitute) -> bool {
        let original = (*self.function, self.arguments());
        let extended = CARRIED.with(|carried| {
            let carried = &mut *carried.borrow_mut();
            // SAFETY: they are the program's arguments. The new ones stay where they are until this thread's next launch.
            let extended = unsafe { carried.arguments.extend(original.1, substitute) };
            carried.original = extended.map(|_| original);
            extended
        });
        extended.map(|arguments| self.set(substitute.function, arguments)).is_some()
    }

    pub fn restore(&mut self) {
        if let Some((function, arguments)) = CARRIED.with(|carried| carried.borrow_mut().original.take()) {
            self.set(function, arguments);
        }
    }

    /// Makes the launch once more as it now stands, and gives the `CUresult`.
    pub fn repeat(&self, driver: &dyn Driver) -> u32 {
        let (&Self { shape, stream, .. }, cooperative) = (self, [cooperative_attribute()]);
        let attributes = if self.extra.is_none() { &cooperative } else { self.attributes };
        let arguments = self.arguments();
        driver.launch_raw(&RawLaunch { function: *self.function, shape, stream, attributes, arguments })
    }
}
