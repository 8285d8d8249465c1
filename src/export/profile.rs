//! The timeline of timed results: for each GPU a row for each stream, and one for the gaps in which it ran nothing.

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use anyhow::{Result, ensure};
use gpuinst_results::print::shape;
use gpuinst_results::report::short_name;
use gpuinst_results::{Activity, Caller, LaunchRecord, Process, Time, Transfer, record};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::perfetto::{Document, Slots};
use super::walk::Selection;

/// Shorter gaps are not drawn: kernels that follow each other at once have them.
const SHORTEST_GAP_NS: u64 = 1000;

struct Kernel {
    name: String,
    short_name: String,
    is_selected: bool,
}

enum What {
    Launch(LaunchRecord, Rc<Kernel>),
    Transfer(Transfer),
    /// For counting. It holds up all GPUs of the process.
    Pause,
}

struct Slice {
    time: Time,
    what: What,
    caller: Rc<Caller>,
    is_selected: bool,
}

/// Everything is held in memory, since results are only roughly in order of time.
#[derive(Default)]
pub struct Profile {
    /// By the process's name and the GPU's ordinal, each in order of their starts.
    gpus: BTreeMap<(String, u32), Vec<Slice>>,
    /// The first start and the last end of what is exported.
    window: [u64; 2],
    pub warnings: Vec<String>,
}

impl Profile {
    /// Where `selection` leaves launches out, only the time from the first to the last of the others is kept.
    pub fn read(processes: &[Process], selection: &Selection) -> Result<Self> {
        let mut profile = Self::default();
        processes.iter().try_for_each(|process| profile.add(process, selection))?;
        profile.gpus.values_mut().for_each(|slices| slices.sort_by_key(Slice::span));
        let counts =
            |it: &&Slice| selection.has_all() || it.is_selected && matches!(it.what, What::Launch(..));
        let ends = || profile.gpus.values().flatten().filter(counts).flat_map(Slice::span);
        let window = ends().min().zip(ends().max());
        ensure!(
            window.is_some() || selection.has_all() || processes.is_empty(),
            "no timed launch is selected; `gpuinst report DIR --by launch` lists them"
        );
        profile.window = window.unwrap_or_default().into();
        Ok(profile)
    }

    fn add(&mut self, process: &Process, selection: &Selection) -> Result<()> {
        let (mut reader, mut devices) = (process.read()?, BTreeMap::<u32, Vec<Slice>>::new());
        let (mut kernels, mut callers) = (FxHashMap::default(), FxHashSet::<Rc<Caller>>::default());
        let mut pauses = Vec::new();
        while let Some(activity) = reader.next_activity()? {
            let (device, time, caller, is_selected, what) = match activity {
                Activity::Launch(launch) => {
                    let (record, gpuinst_results::Kernel { name, mangled, .. }) =
                        (launch.record, launch.kernel);
                    let Some(time) = record.time else { continue };
                    pauses.extend(record.pause);
                    let kernel: &Rc<Kernel> = kernels.entry(record.kernel).or_insert_with(|| {
                        let (short_name, is_selected) =
                            (short_name(name), selection.has_kernel([name, mangled]));
                        Rc::new(Kernel { name: name.clone(), short_name, is_selected })
                    });
                    let is_selected = kernel.is_selected && selection.has_launch(record.number);
                    (record.device, time, launch.caller, is_selected, What::Launch(record, kernel.clone()))
                }
                Activity::Transfer(it, caller) => {
                    (it.device, it.time, caller, true, What::Transfer(it.clone()))
                }
                _ => continue,
            };
            let caller = callers.get(caller).cloned().unwrap_or_else(|| Rc::new(caller.clone()));
            callers.insert(caller.clone());
            devices.entry(device).or_default().push(Slice { time, what, caller, is_selected });
        }
        for slices in devices.values_mut() {
            slices.extend(pauses.iter().map(|pause| {
                let time = record!(Time { start_ns: pause.start_ns, duration_ns: pause.duration_ns });
                Slice { time, what: What::Pause, caller: Rc::default(), is_selected: true }
            }));
        }
        let name = process.name();
        match reader.account() {
            None => self.warnings.push(format!("{name}: its results are incomplete")),
            Some(account) if account.skipped.is_empty() && account.lost.is_empty() => {}
            Some(_) => self.warnings.push(format!("{name}: launches that were not timed appear as gaps")),
        }
        self.gpus.extend(devices.into_iter().map(|(device, slices)| ((name.clone(), device), slices)));
        Ok(())
    }

    pub fn write(&self, document: &mut Document) -> io::Result<()> {
        let [first, last] = self.window;
        let shown =
            |[start, end]: [u64; 2]| (first <= start && end <= last).then(|| [start - first, end - first]);
        for ((process, device), slices) in &self.gpus {
            let group = document.group(&format!("GPU {device}, {process}"), 0);
            let gaps = document.row(group, "idle", 0);
            let (mut streams, mut rows) = (FxHashMap::<u32, Slots>::default(), FxHashMap::default());
            let (mut busy_until, mut pauses) = (slices[0].time.start_ns, None);
            for slice in slices {
                let [start, end] = slice.span();
                let is_gap = start.saturating_sub(busy_until) >= SHORTEST_GAP_NS;
                if let Some(span) = is_gap.then(|| shown([busy_until, start])).flatten() {
                    document.slice(gaps, span, "idle", &json!({ "until": slice.name() }));
                }
                busy_until = busy_until.max(end);
                let Some(span) = shown([start, end]).filter(|_| slice.is_selected) else { continue };
                if let What::Pause = slice.what {
                    let row = *pauses.get_or_insert_with(|| document.row(group, "counting", 0));
                    document.slice(row, span, slice.name(), &slice.args());
                } else {
                    let (stream, slot) =
                        (slice.time.stream, streams.entry(slice.time.stream).or_default().take(span));
                    let row = *rows.entry((stream, slot)).or_insert_with(|| {
                        let more = if slot > 0 { format!(" ({})", slot + 1) } else { String::new() };
                        document.row(group, &format!("stream {stream}{more}"), 1 + u64::from(stream))
                    });
                    document.slice(row, span, slice.name(), &slice.args());
                }
                document.pass_on()?;
            }
        }
        Ok(())
    }
}

impl Slice {
    fn span(&self) -> [u64; 2] {
        [self.time.start_ns, self.time.start_ns.saturating_add(self.time.duration_ns)]
    }

    fn name(&self) -> &str {
        match &self.what {
            What::Launch(_, kernel) => &kernel.short_name,
            What::Transfer(transfer) => &transfer.kind,
            What::Pause => "pause",
        }
    }

    fn args(&self) -> Value {
        let mut args = match &self.what {
            What::Launch(record, kernel) => json!({
                "kernel": kernel.name, "launch": record.number, "grid": shape(record.grid),
                "block": shape(record.block), "shared_bytes": record.shared_bytes, "graph": record.graph,
            }),
            What::Transfer(transfer) => json!({ "bytes": transfer.bytes, "graph": transfer.graph }),
            What::Pause => json!({}),
        };
        if !self.caller.ranges.is_empty() {
            args["ranges"] = self.caller.range_path().into();
        }
        if let Some(line) = self.caller.frame() {
            args["line"] = line.as_str().into();
        }
        args
    }
}
