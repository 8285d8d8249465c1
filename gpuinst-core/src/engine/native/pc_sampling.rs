//! CUPTI's PC sampling. The structs are those of `cupti_pcsampling.h`.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use libloading::os::unix::Library;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::cupti::Cupti;
use crate::cuda::Context;
use crate::engine::image::Image;
use crate::engine::sampler::{Harvest, Hit, Sampler};
use crate::{SamplePeriod, Stall};

const PERIOD: u32 = 1;
const REASONS: u32 = 2;
const SCRATCH_BYTES: u32 = 3;
const HARDWARE_BYTES: u32 = 4;
const START_AND_STOP: u32 = 6;
const BUFFER: u32 = 8;
const OUT_OF_MEMORY: u32 = 8;
/// CUDA 12.4, which added a field to the records.
const LEAST_VERSION: u32 = 22;
const NAME_BYTES: usize = 128;
const PLACES_AT_A_TIME: usize = 4096;
const STALLED: &str = "smsp__pcsamp_warps_issue_stalled_";

/// All parameters but those of `cuptiGetCubinCrc` start like this.
#[repr(C)]
struct Parameters<T> {
    size: usize,
    private: usize,
    context: Context,
    rest: T,
}

/// `CUpti_PCSamplingConfigurationInfo`
#[repr(C)]
struct Attribute {
    kind: u32,
    status: u32,
    data: [usize; 3],
}

/// `CUpti_PCSamplingPCData`
#[repr(C)]
struct Place {
    size: usize,
    checksum: u64,
    offset: u64,
    symbol_index: [u32; 2],
    function: *const c_char,
    reason_count: usize,
    /// The index of each, and its samples.
    reasons: *mut [u32; 2],
    correlation: u32,
}

/// `CUpti_PCSamplingData`
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Data {
    size: usize,
    capacity: usize,
    samples: u64,
    dropped: u64,
    count: usize,
    remaining: usize,
    range: u64,
    places: usize,
    in_driver: u64,
    was_full: u8,
}

/// Memory that CUPTI writes to, also from threads of its own. It is never freed.
#[derive(Clone, Copy)]
struct Buffer(usize);

impl Buffer {
    fn new(reasons: usize) -> Self {
        let room = vec![[0; 2]; PLACES_AT_A_TIME * reasons].leak().chunks_mut(reasons);
        let places = Vec::from_iter(room.map(|room| Place {
            size: size_of::<Place>(),
            checksum: 0,
            offset: 0,
            symbol_index: [0; 2],
            function: null(),
            reason_count: 0,
            reasons: room.as_mut_ptr(),
            correlation: 0,
        }));
        let places = places.leak().as_mut_ptr() as usize;
        let data = Data { size: size_of::<Data>(), capacity: PLACES_AT_A_TIME, places, ..Data::default() };
        Self(Box::into_raw(Box::new(data)) as usize)
    }

    fn data(self) -> Data {
        // SAFETY: it points to a `Data` that is never freed.
        unsafe { (self.0 as *const Data).read_volatile() }
    }
}

/// What a context samples with.
struct Session {
    /// By index: the name, and whether it counts only the samples in which nothing was issued.
    reasons: FxHashMap<u32, (&'static str, bool)>,
    /// Where CUPTI puts records by itself, and where we have it move them to.
    buffers: [Buffer; 2],
    is_open: bool,
}

#[derive(Default)]
pub struct PcSampling {
    library: OnceCell<Library>,
    sessions: Mutex<FxHashMap<Context, Arc<Mutex<Session>>>>,
    checksums: Mutex<FxHashMap<u128, u64>>,
}

fn check(function: &str, code: u32) -> Result<()> {
    match code {
        0 => Ok(()),
        35 | 40 => bail!(
            "this user may not profile the GPU: run as root, or have the driver loaded with \
             NVreg_RestrictProfilingToAdminUsers=0, and give a container CAP_SYS_ADMIN"
        ),
        26 => bail!("another program, such as ncu or DCGM, is using the GPU's counters"),
        27 | 33 | 41..=45 => {
            bail!("this GPU or virtual machine does not offer it ({function} gave error {code})")
        }
        _ => bail!("{function} gave error {code}"),
    }
}

impl PcSampling {
    /// # Safety
    /// `parameters` are what `function` takes, and its pointers lead to as much as it reads and writes.
    unsafe fn call_with<T>(&self, function: &str, parameters: &mut T) -> Result<u32> {
        // SAFETY: this is the CUPTI that the engine has loaded, and each of these functions takes one pointer.
        unsafe {
            let library = self.library.get_or_try_init(|| anyhow::Ok(Library::new(Cupti::find()?.path)?))?;
            let call = library.get::<unsafe extern "C" fn(*mut c_void) -> u32>(function.as_bytes());
            Ok(call.with_context(|| format!("CUPTI has no {function}"))?((&raw mut *parameters).cast()))
        }
    }

    /// # Safety
    /// As for `call_with`. `rest` holds the fields after the context, which all have 8 bytes.
    unsafe fn code<const N: usize>(&self, function: &str, context: Context, rest: [usize; N]) -> Result<u32> {
        let size = size_of::<Parameters<[usize; N]>>();
        // SAFETY: the caller's promise.
        unsafe { self.call_with(function, &mut Parameters { size, private: 0, context, rest }) }
    }

    /// # Safety
    /// As for `code`.
    unsafe fn call<const N: usize>(&self, function: &str, context: Context, rest: [usize; N]) -> Result<()> {
        // SAFETY: the caller's promise.
        check(function, unsafe { self.code(function, context, rest) }?)
    }

    /// For the functions that take nothing but the context.
    fn command(&self, function: &str, context: Context) -> Result<()> {
        // SAFETY: there is no pointer.
        unsafe { self.call(function, context, []) }
    }

    fn reasons(&self, context: Context) -> Result<FxHashMap<u32, (&'static str, bool)>> {
        let mut count = 0_usize;
        // SAFETY: it writes one number.
        unsafe { self.call("cuptiPCSamplingGetNumStallReasons", context, [&raw mut count as usize]) }?;
        let (mut indices, mut names) = (vec![0_u32; count], vec![[0_u8; NAME_BYTES]; count]);
        let mut pointers = Vec::from_iter(names.iter_mut().map(|name| name.as_mut_ptr()));
        let lists = [count, indices.as_mut_ptr() as usize, pointers.as_mut_ptr() as usize];
        // SAFETY: it writes an index and a name for each.
        unsafe { self.call("cuptiPCSamplingGetStallReasons", context, lists) }?;
        let reasons = indices.into_iter().zip(names).filter_map(|(index, name)| {
            let name = CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()?.strip_prefix(STALLED)?;
            let stem = name.strip_suffix("_not_issued");
            Some((index, (&*stem.unwrap_or(name).to_owned().leak(), stem.is_some())))
        });
        Ok(reasons.collect())
    }

    fn configure(&self, context: Context, period: SamplePeriod) -> Result<Session> {
        let reasons = self.reasons(context)?;
        ensure!(!reasons.is_empty(), "CUPTI names no stall reasons for this GPU");
        let mut indices = Vec::from_iter(reasons.keys().copied());
        indices.sort_unstable();
        let buffers = [(); 2].map(|()| Buffer::new(reasons.len()));
        let attributes = [
            (REASONS, indices.len(), indices.leak().as_ptr() as usize),
            (PERIOD, period.cycles().ilog2() as usize, 0),
            (SCRATCH_BYTES, 16 << 20, 0),
            (HARDWARE_BYTES, 256 << 20, 0),
            (BUFFER, buffers[0].0, 0),
            (START_AND_STOP, 1, 0),
        ];
        let mut attributes = attributes.map(|(kind, a, b)| Attribute { kind, status: 0, data: [a, b, 0] });
        let list = [attributes.len(), attributes.as_mut_ptr() as usize];
        // SAFETY: what the attributes point to is never freed.
        unsafe { self.call("cuptiPCSamplingSetConfigurationAttribute", context, list) }?;
        attributes
            .iter()
            .try_for_each(|each| check("cuptiPCSamplingSetConfigurationAttribute", each.status))?;
        Ok(Session { reasons, buffers, is_open: true })
    }

    fn in_session<T>(&self, context: Context, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let session = self.sessions.lock().get(&context).cloned();
        let session = session.as_ref().map(|session| session.lock()).filter(|session| session.is_open);
        work(&*session.context("its context has ended")?)
    }
}

impl Session {
    /// Adds what `cuptiPCSamplingGetData` has just written.
    fn gather(&self, data: Data, harvest: &mut Harvest) {
        harvest.dropped += data.dropped;
        harvest.in_driver += data.in_driver;
        // SAFETY: CUPTI has filled this many places, each with a C string or null, and with no more reasons
        // than were asked for. It writes to this buffer only during that call.
        unsafe {
            for place in std::slice::from_raw_parts(data.places as *const Place, data.count) {
                let name = place.function.as_ref().map_or(c"", |name| CStr::from_ptr(name)).to_string_lossy();
                for &[index, count] in std::slice::from_raw_parts(place.reasons, place.reason_count) {
                    let Some(&(reason, is_idle)) = self.reasons.get(&index) else { continue };
                    let (samples, not_issued) = if is_idle { (0, count.into()) } else { (count.into(), 0) };
                    let (&Place { checksum, offset, .. }, stall) =
                        (place, Stall { reason, samples, not_issued });
                    harvest.hits.push(Hit { checksum, function: name.to_string(), offset, stall });
                }
            }
        }
    }
}

impl Sampler for PcSampling {
    fn open(&self, context: Context, period: SamplePeriod) -> Result<()> {
        let mut version = 0_u32;
        // SAFETY: it writes one number.
        check("cuptiGetVersion", unsafe { self.call_with("cuptiGetVersion", &mut version) }?)?;
        ensure!(version >= LEAST_VERSION, "it needs the CUPTI of CUDA 12.4 or later");
        self.command("cuptiPCSamplingEnable", context)?;
        let disable = |_: &_| drop(self.command("cuptiPCSamplingDisable", context));
        let session = self.configure(context, period).inspect_err(disable)?;
        self.sessions.lock().insert(context, Arc::new(session.into()));
        Ok(())
    }

    fn start(&self, context: Context) -> Result<()> {
        self.in_session(context, |_| self.command("cuptiPCSamplingStart", context))
    }

    fn stop(&self, context: Context) -> Result<Harvest> {
        self.in_session(context, |session| {
            self.command("cuptiPCSamplingStop", context)?;
            let ([theirs, ours], mut harvest, mut was_full) = (session.buffers, Harvest::default(), false);
            loop {
                // SAFETY: the buffer has room for as many places as it says, and for all reasons in each.
                let code = unsafe { self.code("cuptiPCSamplingGetData", context, [ours.0]) }?;
                let data = ours.data();
                was_full |= code == OUT_OF_MEMORY || data.was_full != 0;
                if code != OUT_OF_MEMORY {
                    check("cuptiPCSamplingGetData", code)?;
                }
                session.gather(data, &mut harvest);
                if data.count == 0 || data.remaining + theirs.data().count + theirs.data().remaining == 0 {
                    break;
                }
            }
            ensure!(!was_full, "its samples overflowed the hardware's buffer: choose a longer period");
            Ok(harvest)
        })
    }

    fn close(&self, context: Context) {
        let Some(session) = self.sessions.lock().remove(&context) else { return };
        session.lock().is_open = false;
        // If this fails, the context is past use.
        drop(self.command("cuptiPCSamplingDisable", context));
    }

    fn checksum(&self, image: &Image) -> Result<u64> {
        if let Some(&known) = self.checksums.lock().get(&image.digest) {
            return Ok(known);
        }
        let mut parameters = [32, image.bytes().len() as u64, image.bytes().as_ptr() as u64, 0];
        // SAFETY: these are `CUpti_GetCubinCrcParams`: their size, the cubin's size and bytes, and the result.
        check("cuptiGetCubinCrc", unsafe { self.call_with("cuptiGetCubinCrc", &mut parameters) }?)?;
        self.checksums.lock().insert(image.digest, parameters[3]);
        Ok(parameters[3])
    }
}
