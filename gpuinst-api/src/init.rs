//! What a tool may ask for when it starts.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::str::FromStr;
use std::sync::atomic::Ordering;

use anyhow::{anyhow, bail, ensure};
use bytemuck::Pod;
use gpuinst_cuda::SamplePeriod;
use gpuinst_sass::Counting;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::key::Key;
use crate::option::parse;
use crate::trace::{Blocks, Drops, Size};
use crate::{
    Channel, ChannelOptions, CodeObjects, Findings, Result, ResultsFolder, ToolOption, Trace, Tracking,
    TypedOption,
};

/// The user's choices that a tool gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[doc(hidden)]
pub struct ToolSettings {
    pub options: BTreeMap<String, String>,
    pub counting: Counting,
    /// Bounds on a counted instruction's offset divided by its size.
    pub instructions: Range<u64>,
}

/// What a tool has asked for at its start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Requests {
    /// The names of driver functions.
    pub watched: Vec<String>,
    pub channels: Vec<ChannelOptions>,
    /// The channel of the trace.
    pub trace: Option<Key>,
    /// `None` unless allocations are followed.
    pub tracking: Option<Tracking>,
    /// Whether the tool may have launches stored.
    pub dumps: bool,
    #[serde(serialize_with = "is_there", deserialize_with = "new_if")]
    pub findings: Option<Findings>,
    #[serde(serialize_with = "is_there", deserialize_with = "new_if")]
    pub folder: Option<ResultsFolder>,
    #[serde(serialize_with = "is_there", deserialize_with = "new_if")]
    pub code_objects: Option<CodeObjects>,
    pub sampling: Option<SamplePeriod>,
    /// Whether `instrument_function` is called although the tool samples.
    pub plans_sampled_kernels: bool,
    /// Whether launches of a kernel that have the same counts may share one call of `after_launch`.
    pub reuses_tables: bool,
    /// Whether a graph node may keep what `at_launch` has chosen for it in an earlier replay.
    pub reuses_choices: bool,
    pub keeps_arguments: bool,
    /// Whether the tool looks at launches that take long.
    pub watches_running: bool,
    /// Whether launches run unchanged, and are timed.
    pub times_launches: bool,
    /// Whether some of those run again, instrumented.
    pub counts_timed_launches: bool,
}

/// A handle stays in its tool's library. The runtime's library learns that there is one, and makes its own.
fn is_there<T, S: Serializer>(handle: &Option<T>, to: S) -> std::result::Result<S::Ok, S::Error> {
    to.serialize_bool(handle.is_some())
}

fn new_if<'de, T: Default, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<T>, D::Error> {
    Ok(bool::deserialize(from)?.then(T::default))
}

impl Requests {
    /// Whether the process needs a folder, even if the user names none.
    pub fn have_files(&self) -> bool {
        self.trace.is_some() || self.dumps || self.folder.is_some()
    }
}

/// What [`Tool::at_init`](crate::Tool::at_init) gets.
#[derive(Debug)]
pub struct Init {
    values: BTreeMap<&'static str, String>,
    counting: Counting,
    #[doc(hidden)]
    pub requests: Requests,
}

impl Init {
    /// Fails if `settings` names an option that is not `declared`, or has a bad value for one.
    #[doc(hidden)]
    pub fn new(declared: &[ToolOption], settings: &ToolSettings) -> Result<Self> {
        let mut values: BTreeMap<_, _> =
            declared.iter().map(|option| (option.name, option.default.into())).collect();
        for (name, value) in &settings.options {
            match values.get_mut(name.as_str()) {
                Some(place) => *place = value.clone(),
                None if declared.is_empty() => bail!("there is no option {name}: this tool has none"),
                None => bail!(
                    "there is no option {name}; there are: {}",
                    Vec::from_iter(values.into_keys()).join(", ")
                ),
            }
        }
        declared.iter().try_for_each(|option| (option.check)(option.name, &values[option.name]))?;
        Ok(Self { values, counting: settings.counting, requests: Requests::default() })
    }

    /// The value of a declared option: what the user set, or else its default.
    pub fn option<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let value = self.values.get(name).ok_or_else(|| anyhow!("the option {name} is not declared"))?;
        parse(name, value)
    }

    /// The same for an option that knows its type.
    pub fn get<T: FromStr<Err: Display>>(&self, option: TypedOption<T>) -> Result<T> {
        self.option(option.option.name)
    }

    /// How the user asked for instructions to be counted.
    pub fn counting(&self) -> Counting {
        self.counting
    }

    /// Has [`Tool::at_driver_call`](crate::Tool::at_driver_call) called for a driver function in
    /// all its versions: `cuMemAlloc` covers `cuMemAlloc_v2`. Other calls cost nothing.
    pub fn watch_driver_call(&mut self, name: &str) {
        self.requests.watched.push(name.into());
    }

    /// Has [`Tool::at_allocation`](crate::Tool::at_allocation) called for the program's allocations.
    pub fn track_allocations(&mut self) -> &mut Tracking {
        self.requests.tracking.get_or_insert_default()
    }

    /// Has [`Tool::at_running`](crate::Tool::at_running) called for launches that take long.
    pub fn watch_running_launches(&mut self) {
        self.requests.watches_running = true;
    }

    /// Has each context get `channel`, so that plans can pass it to probes.
    pub fn open_channel<T: Pod>(&mut self, channel: &Channel<T>) -> &mut ChannelOptions {
        channel.is_open.store(true, Ordering::Relaxed);
        let all = &mut self.requests.channels;
        let index = all.iter().position(|open| open.key == channel.key).unwrap_or_else(|| {
            all.push(ChannelOptions::new(channel.key, size_of::<T>()));
            all.len() - 1
        });
        &mut all[index]
    }

    /// Has the process store a trace beside its results, so that plans can pass `trace` to probes. Without
    /// `--out` both go to the folder `gpuinst-out`.
    pub fn open_trace(&mut self, trace: &Trace) -> Result<()> {
        ensure!(
            self.requests.trace.replace(trace.0.key).is_none(),
            "a process has one trace, which is open already"
        );
        let Blocks(blocks) = self.or_default(Trace::BLOCKS)?;
        let Size(bytes) = self.or_default(Trace::BUFFER)?;
        let (Drops(drops), readers) = (self.or_default(Trace::WHEN_FULL)?, self.or_default(Trace::READERS)?);
        let options = self.open_channel(&trace.0).bytes(bytes).drop_when_full(drops);
        options.blocks = blocks;
        if readers > 0 {
            options.readers(readers);
        }
        Ok(())
    }

    /// Has [`Tool::at_code_object`](crate::Tool::at_code_object) called for all the code that the program
    /// loads. Without this, loads are not looked at.
    pub fn track_code_objects(&mut self) -> CodeObjects {
        self.requests.code_objects.get_or_insert_default().clone()
    }

    /// Lets the tool call [`Starting::dump`](crate::Starting::dump). Without `--out` the dumps go to the folder
    /// `gpuinst-out`.
    pub fn allow_dumps(&mut self) {
        self.requests.dumps = true;
        self.track_allocations();
    }

    /// Promises that [`Tool::after_launch`](crate::Tool::after_launch) only reports tables, and that they follow from the
    /// kernel and its counts alone. A launch with the same counts as a recent one then gets its tables without a call,
    /// unless its kernel's plan has sums.
    pub fn reuse_tables(&mut self) {
        self.requests.reuses_tables = true;
    }

    /// Promises that [`Tool::at_launch`](crate::Tool::at_launch) only makes choices, and that they follow from the launch's
    /// kernel, shape, arguments and tensors, and from the allocations that are tracked. While those stay the same, a graph's
    /// nodes keep their choices without a call, which makes replays faster. So does any launch that has the kernel and the
    /// shape of an earlier one, if the hook did not read that one's arguments and the tool tracks no allocations.
    pub fn reuse_choices(&mut self) {
        self.requests.reuses_choices = true;
    }

    /// Has each launch carry its [arguments](crate::Launch::kept_arguments), for the hooks after `at_launch`.
    pub fn keep_arguments(&mut self) {
        self.requests.keeps_arguments = true;
    }

    /// Has the process end with a list of what the tool has found.
    pub fn findings(&mut self) -> Findings {
        self.requests.findings.get_or_insert_default().clone()
    }

    /// Has the process store its results, in `gpuinst-out` if the user names no folder.
    pub fn results_folder(&mut self) -> ResultsFolder {
        self.requests.folder.get_or_insert_default().clone()
    }

    /// Has the hardware sample each selected launch, which then runs unchanged and by itself:
    /// `instrument_function` is not called. [`Finished::samples`](crate::Finished::samples) has the result.
    /// Not every engine can do this.
    pub fn sample_pcs(&mut self, period: SamplePeriod) {
        self.requests.sampling = Some(period);
    }

    /// Has each selected launch run unchanged, and [`Tool::after_timed_launch`](crate::Tool::after_timed_launch) get its
    /// time. That and `at_term` are then the only hooks. The results also have the times of copies and memsets. The tool
    /// cannot run together with another one.
    pub fn time_launches(&mut self) {
        self.requests.times_launches = true;
    }

    /// The same, and each launch gets the tables of [`Tool::after_launch`](crate::Tool::after_launch) too. For that, a launch
    /// runs a second time from the same memory, instrumented. Later launches with the same kernel, shape and arguments carry
    /// its tables over, unless two of them have differed by 1 %. If the plan counts every block, arguments that the kernel
    /// has not read are left out of that.
    pub fn time_and_count_launches(&mut self) {
        self.requests.counts_timed_launches = true;
        self.time_launches();
    }

    /// The value of an option that the tool need not have declared.
    fn or_default<T: FromStr<Err: Display>>(&self, option: ToolOption) -> Result<T> {
        parse(option.name, self.values.get(option.name).map_or(option.default, String::as_str))
    }
}
