//! Prints and stores what a tool reports.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use crossbeam_utils::CachePadded;
use gpuinst_api::internal::GuardedTool;
use gpuinst_os as os;
use gpuinst_results::print::{self, Nvbit, printable};
use gpuinst_results::{Account, Caller, Device, Header, Launch, Table, Transfer, Writer, record};
use gpuinst_sass::Unit;
use parking_lot::Mutex;

use super::status::{Coverage, Flag, Status};
use crate::settings::{Format, Settings};

/// Output is written after so many launches, however large a batch is.
const PIECE: usize = 256;

/// The process's two streams. Writing never fails: a closed pipe is not the program's problem.
pub trait Console: Send + Sync {
    fn out(&self, bytes: &[u8]);
    fn err(&self, bytes: &[u8]);
}

/// Standard output and standard error.
pub struct StandardStreams;

impl Console for StandardStreams {
    fn out(&self, bytes: &[u8]) {
        os::write_stdout(bytes);
    }

    fn err(&self, bytes: &[u8]) {
        os::write_stderr(bytes);
    }
}

pub struct Sink {
    console: &'static dyn Console,
    header: Header,
    format: Format,
    /// Where `gpuinst run` looks for this process's account if it ends without giving one.
    status: Option<PathBuf>,
    is_gate: bool,
    /// Whether the status there might let a gate pass.
    would_pass: CachePadded<AtomicBool>,
    has_findings: AtomicBool,
    state: Mutex<State>,
}

struct State {
    text: Vec<u8>,
    launches: usize,
    nvbit: Nvbit,
    writer: Option<Writer>,
    /// What `gpuinst run` would find now.
    snapshot: Option<Status>,
    is_finished: bool,
}

impl Sink {
    pub fn new(
        console: &'static dyn Console,
        tool: &GuardedTool,
        engine: &str,
        settings: &Settings,
        out: Option<&Path>,
        status: Option<PathBuf>,
    ) -> Result<Self> {
        let is_warps = settings.counting.unit == Unit::Warps;
        let header = record!(Header {
            tool: tool.name.into(),
            gpuinst: env!("CARGO_PKG_VERSION").into(),
            engine: engine.into(),
            command: os::command_line(),
            host: os::host_name(),
            pid: std::process::id(),
            rank: settings.rank,
            unit: if is_warps { gpuinst_results::Unit::Warps } else { gpuinst_results::Unit::Threads },
            exclude_predicated_off: settings.counting.exclude_predicated_off,
            timed: tool.requests.times_launches,
        });
        let writer =
            out.map(|folder| os::without_write_signals(|| Writer::create(folder, &header))).transpose()?;
        let nvbit = Nvbit::new(tool.nvbit_lines, settings.mangled_names);
        let state =
            State { text: Vec::new(), launches: 0, nvbit, writer, snapshot: None, is_finished: false };
        let is_gate = status.as_deref().is_some_and(|folder| Flag::Gate.is_set(folder));
        let (format, would_pass, has_findings) = (settings.format, Default::default(), false.into());
        Ok(Self { console, header, format, status, is_gate, would_pass, has_findings, state: state.into() })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The process's own folder, if results are stored.
    pub fn folder(&self) -> Option<PathBuf> {
        self.state.lock().writer.as_ref().map(|writer| writer.folder().into())
    }

    /// One line for the user.
    pub fn notice(&self, text: &str) {
        self.notices(&[text]);
    }

    /// Lines that no others come between.
    pub fn notices(&self, lines: &[impl AsRef<str>]) {
        let lines = lines.iter().map(|line| format!("gpuinst: {}\n", printable(line.as_ref())));
        self.console.err(lines.collect::<String>().as_bytes());
    }

    /// The tool has found an error in the program. `gpuinst run` learns that at once.
    pub fn found_error(&self) {
        if !self.has_findings.swap(true, Ordering::Relaxed) {
            self.status.iter().for_each(|folder| drop(Flag::Findings.set(folder)));
        }
    }

    /// Instrumented code has left something else than the original.
    pub fn found_difference(&self) {
        self.status.iter().for_each(|folder| drop(Flag::Differences.set(folder)));
    }

    pub fn launch(&self, launch: &Launch) {
        let state = &mut *self.state.lock();
        let text = &mut state.text;
        let has_figures = launch.record.instructions.is_some() || launch.record.time.is_some();
        let printed = match self.format {
            Format::Text if launch.tables.is_empty() && !has_figures => Ok(()),
            Format::Text => print::launch(text, &self.header, launch),
            Format::Json => json_line(text, launch),
            Format::Nvbit => state.nvbit.launch(text, launch),
            Format::None => Ok(()),
        };
        printed.expect("a Vec takes any bytes");
        state.writer.iter_mut().for_each(|writer| writer.launch(launch));
        state.launches += 1;
        if state.launches >= PIECE {
            self.write_out(state);
        }
    }

    pub fn device(&self, device: &Device) {
        self.state.lock().writer.iter_mut().for_each(|writer| writer.device(device));
    }

    /// A copy or a memset is only stored.
    pub fn transfer(&self, transfer: &Transfer, caller: &Caller) {
        self.state.lock().writer.iter_mut().for_each(|writer| writer.transfer(transfer, caller));
    }

    /// Tables that belong to no launch.
    pub fn summary(&self, tables: &[Table]) {
        self.summary_as(self.format, tables);
    }

    /// The same, where a person has been told in other words.
    pub fn record(&self, tables: &[Table]) {
        self.summary_as(if self.format == Format::Json { Format::Json } else { Format::None }, tables);
    }

    fn summary_as(&self, format: Format, tables: &[Table]) {
        if tables.is_empty() {
            return;
        }
        let state = &mut *self.state.lock();
        let printed = match format {
            Format::Text | Format::Nvbit => {
                writeln!(state.text, "summary:").and_then(|()| print::tables(&mut state.text, tables))
            }
            Format::Json => json_line(&mut state.text, &serde_json::json!({ "summary": tables })),
            Format::None => Ok(()),
        };
        printed.expect("a Vec takes any bytes");
        state.writer.iter_mut().for_each(|writer| writer.summary(tables));
        self.write_out(state);
    }

    pub fn flush(&self) {
        self.write_out(&mut self.state.lock());
    }

    fn write_out(&self, state: &mut State) {
        if let Some(Err(error)) =
            state.writer.as_mut().map(|writer| os::without_write_signals(|| writer.flush()))
        {
            state.writer = None;
            self.notice(&format!("{error}; later results are not stored"));
        }
        match self.format {
            _ if state.text.is_empty() => {}
            Format::Nvbit => self.console.out(&state.text),
            _ => self.console.err(&state.text),
        }
        state.text.clear();
        state.launches = 0;
    }

    /// Leaves the status so far where `gpuinst run` finds it.
    pub fn snapshot(&self, status: impl FnOnce() -> Status) {
        let mut state = self.state.lock();
        let Some(folder) = self.status.as_ref().filter(|_| !state.is_finished) else { return };
        // A launch that comes too late for this status must see the flag.
        self.would_pass.store(self.is_gate, Ordering::SeqCst);
        let status = status();
        if state.snapshot.as_ref() != Some(&status) {
            status.leave(folder);
        }
        if status.coverage.unchecked + status.coverage.unseen_graphs > 0 {
            self.would_pass.store(false, Ordering::SeqCst);
        }
        state.snapshot = Some(status);
    }

    pub fn would_pass_gate(&self) -> bool {
        self.would_pass.load(Ordering::SeqCst)
    }

    pub fn finish(&self, account: &Account, coverage: Coverage) {
        let state = &mut *self.state.lock();
        if self.format == Format::Nvbit {
            state.nvbit.finish(&mut state.text).expect("a Vec takes any bytes");
        }
        state.writer.iter_mut().for_each(|writer| writer.account(account));
        self.write_out(state);
        state.writer = None;
        self.console.err(account.to_string().as_bytes());
        state.is_finished = true;
        let status = Status { running: None, coverage };
        self.status.iter().for_each(|folder| status.leave(folder));
    }
}

fn json_line(out: &mut Vec<u8>, value: &impl serde::Serialize) -> std::io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}
