//! CUPTI's activity records, which have the start and the end of each launch, copy and memset.
//!
//! The bindings have the newest version of each record. Earlier versions are shorter, and have the same layout as far
//! as the fields that are read here. So those are read one by one, and never through a reference to the whole.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use gpuinst_results::{Time, record};
use libloading::os::unix::{Library, RTLD_LAZY};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::library::Cupti;
use crate::activity::{ActivityRecord, KernelCode, Work};
use crate::handles::Context;
use crate::symbols::symbol;
use crate::sys::*;
use crate::types::Shape;

/// Unlike `CUPTI_ACTIVITY_KIND_KERNEL`, the first lets kernels overlap as they would without us.
const KINDS: [u32; 4] = [
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
];

/// 256 KiB, or about 1,000 launches. CUPTI keeps a buffer until all the work in it has finished.
type Buffer = [u64; 1 << 15];

static ACTIVITIES: OnceCell<Activities> = OnceCell::new();

pub struct Activities {
    register: cuptiActivityRegisterCallbacks,
    enable: cuptiActivityEnable,
    disable: cuptiActivityDisable,
    flush: cuptiActivityFlushAll,
    next_record: cuptiActivityGetNextRecord,
    dropped: cuptiActivityGetNumDroppedRecords,
    timestamp: cuptiGetTimestamp,
    /// What turns CUPTI's timestamps into nanoseconds since 1970.
    clock_offset: AtomicU64,
    received: Mutex<Received>,
}

#[derive(Default)]
struct Received {
    records: Vec<ActivityRecord>,
    names: FxHashSet<Arc<str>>,
}

/// Calls a function of `self`, and gives its error.
macro_rules! call {
    ($self:ident.$function:ident($($argument:expr),*) as $name:literal) => {{
        // SAFETY: the function is CUPTI's, and each pointer leads to one value or is a callback of this file.
        let code = unsafe { ($self.$function)($($argument),*) };
        ensure!(code == CUPTI_SUCCESS, "{} gave error {code}", $name);
    }};
}

impl Activities {
    pub fn of(cupti: &Cupti) -> Result<&'static Self> {
        // SAFETY: the library is the CUPTI that is loaded, and stays so.
        ACTIVITIES.get_or_try_init(|| unsafe {
            let library = Library::open(Some(&cupti.path), RTLD_LAZY | libc::RTLD_NOLOAD)?;
            Ok(Self {
                register: symbol!(library, cuptiActivityRegisterCallbacks)?,
                enable: symbol!(library, cuptiActivityEnable)?,
                disable: symbol!(library, cuptiActivityDisable)?,
                flush: symbol!(library, cuptiActivityFlushAll)?,
                next_record: symbol!(library, cuptiActivityGetNextRecord)?,
                dropped: symbol!(library, cuptiActivityGetNumDroppedRecords)?,
                timestamp: symbol!(library, cuptiGetTimestamp)?,
                clock_offset: 0.into(),
                received: Mutex::default(),
            })
        })
    }

    /// Has the work that starts from now on recorded. This takes the records from any other profiler, so it is only
    /// for CUPTI's one subscriber.
    pub fn start(&self) -> Result<()> {
        let mut theirs = 0;
        call!(self.register(Some(lend_buffer), Some(take_buffer)) as "cuptiActivityRegisterCallbacks");
        for kind in KINDS {
            call!(self.enable(kind) as "cuptiActivityEnable");
        }
        call!(self.timestamp(&raw mut theirs) as "cuptiGetTimestamp");
        let ours = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos() as u64;
        self.clock_offset.store(ours.wrapping_sub(theirs), Ordering::Relaxed);
        Ok(())
    }

    pub fn stop(&self) -> Result<()> {
        for kind in KINDS {
            call!(self.disable(kind) as "cuptiActivityDisable");
        }
        Ok(())
    }

    /// Has CUPTI hand over the buffers whose work has all finished, or with `is_forced` every buffer. It does not wait
    /// for the GPU. The only callbacks that may call it are those of driver calls.
    pub fn flush(&self, is_forced: bool) -> Result<()> {
        let flags = if is_forced { CUPTI_ACTIVITY_FLAG_FLUSH_FORCED } else { 0 };
        call!(self.flush(flags) as "cuptiActivityFlushAll");
        Ok(())
    }

    /// The records that have been handed over since the last call.
    pub fn take(&self) -> Vec<ActivityRecord> {
        std::mem::take(&mut self.received.lock().records)
    }

    /// How many CUPTI has dropped since the last call.
    pub fn dropped(&self) -> Result<usize> {
        let mut count = 0;
        call!(self.dropped(Context(0), 0, &raw mut count) as "cuptiActivityGetNumDroppedRecords");
        Ok(count)
    }

    /// # Safety
    /// `record` is one that CUPTI has written.
    unsafe fn read(
        &self,
        record: *const CUpti_Activity,
        names: &mut FxHashSet<Arc<str>>,
    ) -> Option<ActivityRecord> {
        macro_rules! read {
            ($it:ident: $layout:ident => $work:expr) => {{
                let $it = record.cast::<$layout>();
                ActivityRecord {
                    work: $work,
                    time: self.time((*$it).start, (*$it).end, (*$it).streamId),
                    correlation: (*$it).correlationId,
                    node: Some((*$it).graphNodeId).filter(|&node| node != 0),
                    device: (*$it).deviceId,
                    context: (*$it).contextId,
                }
            }};
        }
        // SAFETY: the kind tells the layout, and a name is null or a string that outlives its record.
        Some(unsafe {
            match (*record).kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => read!(it: CUpti_ActivityKernel13 => {
                    let name = (*it).name.as_ref().map_or(c"?", |name| CStr::from_ptr(name)).to_string_lossy();
                    let shape = Shape {
                        grid: [(*it).gridX, (*it).gridY, (*it).gridZ].map(i32::cast_unsigned),
                        block: [(*it).blockX, (*it).blockY, (*it).blockZ].map(i32::cast_unsigned),
                        shared_bytes: (*it).dynamicSharedMemory.cast_unsigned(),
                    };
                    let code = KernelCode {
                        mangled: interned(names, &name),
                        registers: (*it).registersPerThread.into(),
                        static_shared_bytes: (*it).staticSharedMemory.cast_unsigned(),
                    };
                    Work::Kernel { code, shape }
                }),
                CUPTI_ACTIVITY_KIND_MEMCPY => read!(it: CUpti_ActivityMemcpy7 => {
                    Work::Transfer { kind: direction((*it).copyKind.into()), bytes: (*it).bytes }
                }),
                CUPTI_ACTIVITY_KIND_MEMCPY2 => read!(it: CUpti_ActivityMemcpyPtoP5 => {
                    Work::Transfer { kind: direction(CUPTI_ACTIVITY_MEMCPY_KIND_PTOP), bytes: (*it).bytes }
                }),
                CUPTI_ACTIVITY_KIND_MEMSET => read!(it: CUpti_ActivityMemset5 => {
                    Work::Transfer { kind: "memset", bytes: (*it).bytes }
                }),
                _ => return None,
            }
        })
    }

    fn time(&self, start: u64, end: u64, stream: u32) -> Option<Time> {
        let duration_ns = end.checked_sub(start).filter(|_| start != 0)?;
        let start_ns = start.wrapping_add(self.clock_offset.load(Ordering::Relaxed));
        Some(record!(Time { start_ns, duration_ns, stream }))
    }
}

fn interned(names: &mut FxHashSet<Arc<str>>, name: &str) -> Arc<str> {
    names.get(name).cloned().unwrap_or_else(|| {
        let new = Arc::<str>::from(name);
        names.insert(new.clone());
        new
    })
}

/// An array counts as device memory.
fn direction(kind: u32) -> &'static str {
    match kind {
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD | CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => "copy host to device",
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOH | CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => "copy device to host",
        CUPTI_ACTIVITY_MEMCPY_KIND_ATOA..=CUPTI_ACTIVITY_MEMCPY_KIND_DTOD => "copy device to device",
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => "copy host to host",
        CUPTI_ACTIVITY_MEMCPY_KIND_PTOP => "copy peer to peer",
        _ => "copy",
    }
}

unsafe extern "C" fn lend_buffer(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let new = Box::into_raw(Box::<Buffer>::new_uninit());
    // SAFETY: CUPTI gives a place for each.
    unsafe { (*buffer, *size, *most_records) = (new.cast(), size_of::<Buffer>(), 0) };
}

unsafe extern "C" fn take_buffer(_: Context, _: u32, buffer: *mut u8, size: usize, used: usize) {
    let activities = ACTIVITIES.wait();
    let (mut record, Received { records, names }) = (null_mut(), &mut *activities.received.lock());
    // SAFETY: CUPTI has filled the buffer, and does not use it again. One of our size is from `lend_buffer`; an earlier
    // profiler may have left others.
    unsafe {
        while (activities.next_record)(buffer, used, &raw mut record) == CUPTI_SUCCESS {
            records.extend(activities.read(record, names));
        }
        if size == size_of::<Buffer>() {
            drop(Box::from_raw(buffer.cast::<std::mem::MaybeUninit<Buffer>>()));
        }
    }
}
