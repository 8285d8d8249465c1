//! Reads the traces and hands what is selected to an exporter.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use gpuinst_core::launcher::Pattern;
use gpuinst_results::Error;
use gpuinst_results::print::plural;
use gpuinst_results::trace::{Ending, Event, Item, Kernel, Launch, Reader, Site, Trace, Upload};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustc_hash::FxHashMap;

/// One format. Processes come one after another, and their launches interleave.
pub trait Exporter {
    /// A process starts, with kernel ids and launch numbers of its own.
    fn process(&mut self) {}

    fn start(&mut self, _launch: &Traced) -> Result<()> {
        Ok(())
    }

    fn events<'e>(&mut self, of: &Traced, events: impl Iterator<Item = Event<'e>>) -> Result<()>;

    /// Called for every launch. For one that never ended, it is called at the end of its process.
    fn end(&mut self, launch: Ended) -> Result<()>;

    fn upload(&mut self, upload: Uploaded) -> Result<()>;

    /// Gives the warnings.
    fn finish(self) -> Result<Vec<String>>;
}

/// A launch, as far as it has been read.
#[derive(Clone)]
pub struct Traced {
    pub process: Arc<str>,
    pub launch: Launch,
    pub kernel: Arc<Kernel>,
    /// How many were handed over before this call.
    pub events: u64,
}

impl Traced {
    pub fn site(&self, event: &Event) -> &Site {
        &self.kernel.sites[event.site as usize]
    }

    /// The x, y and z of the event's block.
    pub fn block(&self, event: &Event) -> [u32; 3] {
        self.coordinates(event.block)
    }

    /// The x, y and z of the block with this index.
    pub fn coordinates(&self, block: u32) -> [u32; 3] {
        let [width, height, _] = self.launch.grid;
        let row = block / width;
        [block % width, row % height, row / height]
    }

    /// Static and dynamic.
    pub fn shared_bytes(&self) -> u64 {
        u64::from(self.kernel.shared_bytes) + u64::from(self.launch.shared_bytes)
    }
}

pub struct Ended {
    pub of: Traced,
    pub ending: Option<Ending>,
}

impl Ended {
    /// Why its events may be incomplete.
    pub fn problem(&self) -> Option<&str> {
        self.ending
            .as_ref()
            .map_or(Some("the trace ends before the launch"), |ending| ending.problem.as_deref())
    }
}

pub struct Uploaded {
    pub process: Arc<str>,
    /// Among the uploads of its process.
    pub position: u64,
    /// The last traced launch before it.
    pub after_launch: Option<u64>,
    pub upload: Upload,
}

pub struct Selection {
    pub launches: Option<Vec<Range<u64>>>,
    pub kernel: Option<Pattern>,
}

impl Selection {
    pub fn has_all(&self) -> bool {
        self.launches.is_none() && self.kernel.is_none()
    }

    pub fn has_launch(&self, number: u64) -> bool {
        self.launches.as_ref().is_none_or(|ranges| ranges.iter().any(|range| range.contains(&number)))
    }

    /// `names` are the demangled and the mangled one.
    pub fn has_kernel(&self, names: [&str; 2]) -> bool {
        self.kernel.as_ref().is_none_or(|pattern| names.iter().any(|name| pattern.is_match(name)))
    }
}

/// What a process's launches lack.
#[derive(Default)]
struct Gaps {
    dropped: u64,
    stopped_short: u64,
    first_problem: Option<String>,
}

impl Gaps {
    fn note(&mut self, launch: Ended) -> Ended {
        self.dropped = self.dropped.saturating_add(launch.ending.as_ref().map_or(0, |ending| ending.dropped));
        if let Some(problem) = launch.problem() {
            self.stopped_short += 1;
            self.first_problem
                .get_or_insert_with(|| format!("launch {}: {problem}", launch.of.launch.number));
        }
        launch
    }

    fn warnings(self) -> impl Iterator<Item = String> {
        let dropped = format!("{} dropped while tracing", plural(self.dropped, "event was", "events were"));
        let stopped = self.first_problem.map(|first| match self.stopped_short {
            1 => format!("events may be missing from {first}"),
            count => format!("events may be missing from {}, such as {first}", plural(count, "", "launches")),
        });
        (self.dropped > 0).then_some(dropped).into_iter().chain(stopped)
    }
}

pub struct Walk {
    traces: Vec<Trace>,
    selection: Selection,
    /// It shows only on a terminal.
    progress: ProgressBar,
    launches: u64,
    warnings: Vec<String>,
}

impl Walk {
    pub fn new(traces: Vec<Trace>, selection: Selection, shows_progress: bool) -> Result<Self> {
        let bytes =
            traces.iter().filter_map(|trace| trace.path().metadata().ok()).map(|file| file.len()).sum();
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
        let progress = if shows_progress { ProgressBar::new(bytes) } else { ProgressBar::hidden() };
        let progress = progress.with_style(style).with_finish(ProgressFinish::AndClear);
        Ok(Self { traces, selection, progress, launches: 0, warnings: Vec::new() })
    }

    /// Gives the warnings.
    pub fn through(mut self, mut exporter: impl Exporter) -> Result<Vec<String>> {
        let traces = std::mem::take(&mut self.traces);
        for trace in &traces {
            match trace.read() {
                // A process that was killed at once must not keep the others from being exported.
                Err(empty @ Error::Empty(_)) if traces.len() > 1 => self.warnings.push(empty.to_string()),
                reader => self.process(trace.name().into(), reader?, &mut exporter)?,
            }
        }
        if self.launches == 0 {
            let selects_all = self.selection.has_all();
            let by = self.selection.kernel.map(|name| format!(" with --kernel {name}")).unwrap_or_default();
            ensure!(
                selects_all,
                "no traced launch is selected{by}; --format csv --table launches lists them"
            );
            self.warnings.push("no launch was traced".into());
        }
        self.warnings.extend(exporter.finish()?);
        Ok(self.warnings)
    }

    fn process(&mut self, process: Arc<str>, mut reader: Reader, exporter: &mut impl Exporter) -> Result<()> {
        // `None` for a kernel that is not selected.
        let mut kernels = FxHashMap::<u32, Option<Arc<Kernel>>>::default();
        let mut running = BTreeMap::<u64, Traced>::new();
        let (mut gaps, mut uploads, mut after_launch) = (Gaps::default(), 0, None);
        let bytes_before = self.progress.position();
        exporter.process();
        while let Some(item) = reader.next_item()? {
            match item {
                Item::Launch { launch, kernel } => {
                    after_launch = Some(launch.number);
                    let select = || {
                        self.selection
                            .has_kernel([&kernel.name, &kernel.mangled])
                            .then(|| Arc::new(kernel.clone()))
                    };
                    if self.selection.has_launch(launch.number)
                        && let Some(kernel) = kernels.entry(kernel.id).or_insert_with(select).clone()
                    {
                        let traced = Traced { process: process.clone(), launch: *launch, kernel, events: 0 };
                        exporter.start(running.entry(launch.number).or_insert(traced))?;
                        self.launches += 1;
                    }
                }
                Item::Events { launch, events, .. } => {
                    if let Some(traced) = running.get_mut(&launch.number) {
                        let count = events.len() as u64;
                        exporter.events(traced, events)?;
                        traced.events += count;
                    }
                }
                Item::Ending { launch, ending, .. } => {
                    if let Some(of) = running.remove(&launch.number) {
                        exporter.end(gaps.note(Ended { of, ending: Some(ending) }))?;
                    }
                }
                Item::Upload(upload) => {
                    exporter.upload(Uploaded {
                        process: process.clone(),
                        position: uploads,
                        after_launch,
                        upload,
                    })?;
                    uploads += 1;
                }
                _ => bail!("{process} holds an item that cannot be exported: {item:?}"),
            }
            self.progress.set_position(bytes_before + reader.bytes_read());
        }
        running.into_values().try_for_each(|of| exporter.end(gaps.note(Ended { of, ending: None })))?;
        let warnings = reader.cut().map(|cut| cut.to_string()).into_iter().chain(gaps.warnings());
        self.warnings.extend(warnings.map(|warning| format!("{process}: {warning}")));
        Ok(())
    }
}
