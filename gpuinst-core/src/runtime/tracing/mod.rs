//! Stores the trace: its kernels and launches as they come, and the events that the readers pack.

mod events;

use std::path::{Path, PathBuf};

use anyhow::Result;
use gpuinst_results::print::{Grouped, plural};
use gpuinst_results::trace::{self, Chunk, Ending, Upload, Writer};
use gpuinst_results::{Error, Header, record};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use self::events::Recorder;
use super::Runtime;
use crate::api::memory::Key;
use crate::cuda::{Device, Stream};
use crate::{Launch, os};

pub struct TraceFile {
    /// That of its channel.
    pub key: Key,
    folder: PathBuf,
    /// `None` once it is finished.
    state: Mutex<Option<State>>,
}

struct State {
    writer: Writer,
    streams: FxHashMap<Stream, u64>,
    kernels: u32,
    sites: usize,
    events: u64,
}

impl TraceFile {
    pub fn create(key: Key, folder: &Path, header: &Header) -> Result<Self> {
        let writer = os::without_write_signals(|| Writer::create(folder, header))?;
        let streams = [(Stream::LEGACY, 0)].into_iter().collect();
        let state = State { writer, streams, kernels: 0, sites: 0, events: 0 };
        Ok(Self { key, folder: folder.into(), state: Some(state).into() })
    }

    pub fn launch(&self, launch: &Launch, device: &Device, stream: Stream) {
        let Some(state) = &mut *self.state.lock() else { return };
        let (prepared, shape) = (launch.prepared().0, launch.shape);
        let kernel = *prepared.trace_id.get_or_init(|| {
            let (info, sites) = (prepared.code.kernel.info(), &prepared.needs.sites);
            state.writer.kernel(&record!(trace::Kernel {
                id: state.kernels,
                name: launch.name().into(),
                mangled: launch.mangled_name().into(),
                architecture: device.architecture,
                registers: info.registers,
                shared_bytes: prepared.own_shared_bytes,
                sites: sites.clone(),
            }));
            (state.kernels, state.sites) = (state.kernels + 1, state.sites + sites.len());
            state.kernels - 1
        });
        let next = state.streams.len() as u64;
        state.writer.launch(&record!(trace::Launch {
            number: launch.number,
            kernel,
            device: device.ordinal,
            context: launch.context_id,
            stream: *state.streams.entry(stream).or_insert(next),
            grid: shape.grid,
            block: shape.block,
            shared_bytes: shape.shared_bytes,
        }));
    }

    pub fn ending(&self, ending: &Ending) {
        if let Some(state) = &mut *self.state.lock() {
            state.events += ending.events;
            state.writer.ending(ending);
        }
    }

    fn events(&self, chunk: Chunk) -> Result<(), Error> {
        self.state.lock().as_mut().map_or(Ok(()), |state| state.writer.events(chunk))
    }

    pub fn flush(&self) -> Result<()> {
        Ok(self.state.lock().as_mut().map_or(Ok(()), |state| state.writer.flush())?)
    }
}

impl Runtime {
    pub fn is_tracing(&self) -> bool {
        self.channels.trace.is_some()
    }

    /// The program has copied `bytes` from the host to `address`.
    pub fn after_upload(&self, address: u64, bytes: u64) {
        let Some(trace) = self.channels.trace.as_ref().filter(|_| !self.host.is_off()) else { return };
        os::without_ending_signals(|| {
            trace
                .state
                .lock()
                .iter_mut()
                .for_each(|state| state.writer.upload(&record!(Upload { address, bytes })))
        });
    }

    pub(super) fn flush_trace(&self) {
        self.channels.trace.iter().for_each(|trace| self.check_trace(trace.flush()));
    }

    pub(super) fn check_trace(&self, outcome: Result<()>) {
        outcome.unwrap_or_else(|error| self.switch_off(&format!("the trace stops here: {error:#}")));
    }

    pub(super) fn finish_trace(&self) {
        let Some(trace) = &self.channels.trace else { return };
        let Some(State { mut writer, kernels, sites, events, .. }) = trace.state.lock().take() else {
            return;
        };
        writer.finish();
        let (outcome, folder) = (os::without_write_signals(|| writer.flush()), trace.folder.display());
        let bytes = Grouped(writer.bytes_written());
        self.sink.notice(&match outcome {
            Ok(()) => {
                format!("the trace in {folder} has {} in {bytes} bytes", plural(events, "event", "events"))
            }
            Err(error) => format!("the trace in {folder} is cut short: {error}"),
        });
        if kernels > 0 && sites == 0 {
            self.sink
                .notice("nothing in any kernel was chosen for the trace; source lines need nvcc -lineinfo");
        }
    }
}
