//! The user's choices, from environment variables. `docs/reference.md` lists them.

mod names;
mod pattern;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gpuinst_api::internal::ToolSettings;
use gpuinst_api::values::{choice, flag, launches, launches_remark, number, path, positive};
use gpuinst_cuda::nvtx;
use gpuinst_results::Caller;
use gpuinst_sass::{Arch, Counting, Strategy, Unit};

pub use self::names::Variables;
pub use self::pattern::Pattern;
use crate::caller::Frames;

/// The start of the variables that set a tool's own options.
pub const SET_PREFIX: &str = "GPUINST_SET_";

/// Names the libraries of the tools after the first, as `PATH` does folders.
pub const MORE_TOOLS_VARIABLE: &str = "GPUINST_MORE_TOOLS";

/// Where torchrun, Open MPI, other MPIs and Slurm give a process its rank. Each may run inside a later one.
const RANKS: [&str; 5] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

/// What is printed for each launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Nvbit,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineChoice {
    #[default]
    Auto,
    Native,
    Nvbit,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub engine: EngineChoice,
    pub kernel: Option<Pattern>,
    pub skip_kernel: Option<Pattern>,
    pub range: Option<Pattern>,
    pub frames: Frames,
    /// Whether a timed launch gets its line of Python even without frames.
    pub wants_lines: bool,
    /// Empty means all.
    pub launches: Vec<Range<u64>>,
    /// NVBit's own bounds on the launch numbers.
    pub nvbit_launches: Range<u64>,
    pub every: u64,
    pub active_from_start: bool,
    pub dormant: bool,
    pub verify: bool,
    /// Its place among the processes of a job.
    pub rank: Option<u32>,
    pub counting: Counting,
    /// Bounds on an instruction's offset divided by its size.
    pub instructions: Range<u64>,
    pub format: Format,
    pub mangled_names: bool,
    pub verbose: bool,
    pub out: Option<PathBuf>,
    pub tool_options: BTreeMap<String, String>,
    pub strategy: Strategy,
    /// Whether sm_90 gets the sequences of the other architectures.
    pub is_portable: bool,
    pub self_test: SelfTest,
    /// The id of this build, which no variable sets.
    pub build: &'static str,
}

/// On which GPUs added code needs the verdict of `gpuinst selftest`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SelfTest {
    #[default]
    Untried,
    Always,
    Never,
}

impl SelfTest {
    pub fn applies_to(self, architecture: u32) -> bool {
        Arch::of(architecture)
            .is_some_and(|arch| self == Self::Always || self == Self::Untried && !arch.is_tried)
    }
}

/// The variables of this process. One that is not Unicode is spelt with replacement characters.
pub fn environment() -> Variables {
    std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
        .collect()
}

/// Lines about variables that are accepted, but that may not do what was meant.
pub fn remarks(variables: &Variables) -> Vec<String> {
    let launches = variables.get("GPUINST_LAUNCHES").and_then(|list| launches_remark(list));
    names::remarks(variables).chain(launches).collect()
}

impl Settings {
    pub fn parse(variables: &Variables) -> Result<Self> {
        names::refuse_misspelt(variables)?;
        let (read, pattern) = (Reader(variables), |text: &str| Ok(Pattern::new(text)));
        let engines =
            [("auto", EngineChoice::Auto), ("native", EngineChoice::Native), ("nvbit", EngineChoice::Nvbit)];
        let units = [("warps", Unit::Warps), ("threads", Unit::Threads)];
        let nvbit_unit = if read.flag("COUNT_WARP_LEVEL", true)? { Unit::Warps } else { Unit::Threads };
        let counting = Counting {
            unit: read.choice("GPUINST_COUNT", &units)?.unwrap_or(nvbit_unit),
            exclude_predicated_off: read
                .flag("GPUINST_EXCLUDE_PREDICATED_OFF", read.flag("EXCLUDE_PRED_OFF", false)?)?,
        };
        let [grids, kernels] =
            [read.range("START_GRID_NUM", "END_GRID_NUM")?, read.range("KERNEL_BEGIN", "KERNEL_END")?];
        let formats = [
            ("text", Format::Text),
            ("json", Format::Json),
            ("nvbit", Format::Nvbit),
            ("none", Format::None),
        ];
        let strategies = [
            ("fastest", Strategy::Fastest),
            ("derived", Strategy::Derived),
            ("direct", Strategy::Direct),
            ("spill", Strategy::Spill),
        ];
        let self_tests =
            [("untried", SelfTest::Untried), ("always", SelfTest::Always), ("never", SelfTest::Never)];
        let options =
            variables.iter().filter_map(|(name, value)| Some((name.strip_prefix(SET_PREFIX)?, value)));
        let frames = [("none", Frames::None), ("python", Frames::Python), ("all", Frames::All)];
        let frames = read.choice("GPUINST_STACK", &frames)?;
        let (range, verify) = (read.get("GPUINST_RANGE", pattern)?, read.flag("GPUINST_VERIFY", false)?);
        ensure!(
            range.is_none() || variables.get(nvtx::VARIABLE).is_some_and(|path| !path.is_empty()),
            "--range (GPUINST_RANGE) needs {} to name the tool's library too",
            nvtx::VARIABLE
        );
        let usual_format = if verify { Format::None } else { Format::Text };
        Ok(Self {
            range,
            frames: frames.unwrap_or_default(),
            wants_lines: frames != Some(Frames::None),
            engine: read.choice("GPUINST_ENGINE", &engines)?.unwrap_or_default(),
            kernel: read.get("GPUINST_KERNEL", pattern)?,
            skip_kernel: read.get("GPUINST_SKIP_KERNEL", pattern)?,
            launches: read.get("GPUINST_LAUNCHES", launches)?.unwrap_or_default(),
            nvbit_launches: grids.start.max(kernels.start)..grids.end.min(kernels.end),
            every: read.get("GPUINST_EVERY", positive)?.unwrap_or(1),
            active_from_start: read.flag("ACTIVE_FROM_START", true)?,
            dormant: read.flag("GPUINST_DORMANT", false)?,
            verify,
            rank: RANKS.iter().find_map(|&name| variables.get(name)?.parse().ok()),
            counting,
            instructions: read.range("INSTR_BEGIN", "INSTR_END")?,
            format: read.choice("GPUINST_FORMAT", &formats)?.unwrap_or(usual_format),
            mangled_names: read.flag("MANGLED_NAMES", true)?,
            verbose: read.flag("TOOL_VERBOSE", false)?,
            out: read.get("GPUINST_OUT", path)?,
            tool_options: options
                .map(|(name, value)| (name.trim().to_ascii_lowercase(), value.clone()))
                .collect(),
            strategy: read.choice("GPUINST_STRATEGY", &strategies)?.unwrap_or_default(),
            is_portable: read
                .choice("GPUINST_SEQUENCES", &[("own", false), ("portable", true)])?
                .unwrap_or_default(),
            self_test: read.choice("GPUINST_SELFTEST", &self_tests)?.unwrap_or_default(),
            build: "",
        })
    }

    /// What a tool gets, with those of the options that it `accepts`.
    pub fn for_tool(&self, accepts: impl Fn(&str) -> bool) -> ToolSettings {
        let mut options = self.tool_options.clone();
        options.retain(|name, _| accepts(name));
        ToolSettings { options, counting: self.counting, instructions: self.instructions.clone() }
    }

    /// Whether the patterns select a kernel. The demangled name is only made if it is needed.
    pub fn selects_kernel<'a>(&self, mangled: &str, demangled: impl Fn() -> &'a str) -> bool {
        let matches = |pattern: &Pattern| pattern.is_match(mangled) || pattern.is_match(demangled());
        self.kernel.as_ref().is_none_or(matches) && !self.skip_kernel.as_ref().is_some_and(matches)
    }

    /// Whether a launch inside the NVTX ranges that `open` gives is selected.
    pub fn selects_range(&self, open: impl FnOnce() -> Option<Arc<Caller>>) -> bool {
        self.range
            .as_ref()
            .is_none_or(|pattern| open().is_some_and(|caller| caller.is_within(|it| pattern.is_match(it))))
    }

    pub fn selects_launch(&self, number: u64) -> bool {
        let listed = self.launches.is_empty() || self.launches.iter().any(|range| range.contains(&number));
        listed && self.nvbit_launches.contains(&number)
    }

    /// What `selects_launch` says to each of these numbers. `None` if they may differ.
    pub fn selects_launches(&self, numbers: Range<u64>) -> Option<bool> {
        let mut bounds = self.launches.iter().chain([&self.nvbit_launches]).flat_map(|it| [it.start, it.end]);
        let is_split = bounds.any(|bound| numbers.start < bound && bound < numbers.end);
        (!is_split).then(|| self.selects_launch(numbers.start))
    }

    /// False if no launch with this number or a higher one can be selected.
    pub fn selects_any_launch_from(&self, number: u64) -> bool {
        let is_ahead = |range: &Range<u64>| range.end > number;
        (self.launches.is_empty() || self.launches.iter().any(is_ahead)) && is_ahead(&self.nvbit_launches)
    }
}

struct Reader<'a>(&'a Variables);

impl Reader<'_> {
    /// An empty variable counts as unset.
    fn get<T>(&self, name: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(text) = self.0.get(name).filter(|text| !text.is_empty()) else { return Ok(None) };
        let option = name.strip_prefix("GPUINST_").map(|rest| rest.to_ascii_lowercase().replace('_', "-"));
        let label = option
            .filter(|option| !["selftest", "sequences", "strategy", "verify"].contains(&option.as_str()))
            .map_or(name.into(), |option| format!("--{option} ({name})"));
        parse(text).map(Some).with_context(|| format!("{label} cannot be {text:?}"))
    }

    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        self.get(name, |text| choice(text, choices))
    }

    fn flag(&self, name: &str, default: bool) -> Result<bool> {
        // NVBit takes any number.
        let parse = |text: &str| number(text).map(|number| number != 0).or_else(|_| flag(text));
        Ok(self.get(name, parse)?.unwrap_or(default))
    }

    fn range(&self, start: &str, end: &str) -> Result<Range<u64>> {
        let range = self.get(start, number)?.unwrap_or(0)..self.get(end, number)?.unwrap_or(u64::MAX);
        ensure!(range.start <= range.end, "{start} ({}) is beyond {end} ({})", range.start, range.end);
        Ok(range)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(pairs: &[(&str, &str)]) -> Result<Settings> {
        Settings::parse(&pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    fn selected(pairs: &[(&str, &str)]) -> Vec<u64> {
        let settings = parse(pairs).unwrap();
        (0..12).filter(|&number| settings.selects_launch(number)).collect()
    }

    #[test]
    fn launch_ranges_leave_out_their_end() {
        assert_eq!(selected(&[("GPUINST_LAUNCHES", "..2, 3,5..7,8..=9,11..")]), [0, 1, 3, 5, 6, 8, 9, 11]);
        assert_eq!(selected(&[("START_GRID_NUM", "2"), ("END_GRID_NUM", "4")]), [2, 3]);
        assert_eq!(selected(&[("KERNEL_BEGIN", "10"), ("GPUINST_LAUNCHES", "")]), [10, 11]);
    }

    #[test]
    fn our_variables_win_over_nvbits() {
        let nvbit = [("COUNT_WARP_LEVEL", "0"), ("EXCLUDE_PRED_OFF", "1")];
        assert_eq!(
            parse(&nvbit).unwrap().counting,
            Counting { unit: Unit::Threads, exclude_predicated_off: true }
        );
        let ours = [("GPUINST_COUNT", "warps"), ("GPUINST_EXCLUDE_PREDICATED_OFF", "0")];
        assert_eq!(parse(&[nvbit, ours].concat()).unwrap().counting, Counting::default());
    }

    #[test]
    fn verifying_prints_no_results_unless_asked() {
        let format = |format| parse(&[("GPUINST_VERIFY", "1"), ("GPUINST_FORMAT", format)]).unwrap().format;
        assert_eq!(["", "json"].map(format), [Format::None, Format::Json]);
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank() {
        let rank = |pairs| parse(pairs).unwrap().rank;
        assert_eq!(rank(&[("SLURM_PROCID", "1"), ("RANK", "9")]), Some(9));
        assert_eq!(rank(&[("RANK", "captain"), ("PMI_RANK", "2")]), Some(2));
        assert_eq!(rank(&[("RANK", "-1")]), None);
    }

    #[test]
    fn patterns_match_either_name() {
        let settings =
            parse(&[("GPUINST_KERNEL", r"^(_Z1a|b\()"), ("GPUINST_SKIP_KERNEL", "float")]).unwrap();
        assert!(settings.selects_kernel("_Z1av", || "a()"));
        assert!(settings.selects_kernel("_Z1bv", || "b()"));
        assert!(!settings.selects_kernel("_Z1bf", || "b(float)"));
        assert!(!settings.selects_kernel("_Z1cv", || "c()"));
        assert!(parse(&[("GPUINST_KERNEL", "f(int*)")]).unwrap().selects_kernel("_Z1fPi", || "f(int*)"));
    }

    #[test]
    fn a_flag_has_its_usual_spellings() {
        let is_on = |text| parse(&[("GPUINST_DORMANT", text)]).unwrap().dormant;
        assert_eq!(["1", "2", "True", "yes ", "ON"].map(is_on), [true; 5]);
        assert_eq!(["0", "", "FALSE", "no", "off"].map(is_on), [false; 5]);
    }

    #[test]
    fn only_a_variable_that_nothing_reads_gets_a_remark() {
        let remarks = |name: &str| remarks(&[(name.into(), "1".into())].into());
        for name in ["GPUINST_HOME", "GPUINST_SASS", "gpuinst_kernel"] {
            assert!(parse(&[(name, "1")]).is_ok() && remarks(name)[0].contains(name), "{name}");
        }
        let words =
            include_str!("../../../docs/reference.md").split(|c: char| !c.is_alphanumeric() && c != '_');
        let documented = Vec::from_iter(words.filter(|word| word.starts_with("GPUINST_") && word.len() > 8));
        assert!(documented.len() > 15);
        for name in
            documented.into_iter().chain([MORE_TOOLS_VARIABLE, crate::output::status::STATUS_VARIABLE])
        {
            assert_eq!(remarks(name), [""; 0]);
        }
    }

    #[test]
    fn a_bad_value_gets_one_line_that_names_the_cause() {
        for (name, value, cause) in [
            ("GPUINST_KERNELS", "a", "a similar one exists: GPUINST_KERNEL"),
            ("GPUINST_Out", "a", "a similar one exists: GPUINST_OUT"),
            ("GPUINST_ERROR_EXIT_CODE", "1", "a similar one exists: GPUINST_ERROR_EXITCODE"),
            ("GPUINST_LAUNCHES", "1,000", "write 1,000 as 1000"),
            ("GPUINST_LAUNCHES", "5..5", "holds nothing"),
            ("GPUINST_LAUNCHES", "3-7", "as in 3,10..20"),
            ("GPUINST_LAUNCHES", "3,", "not a whole number"),
            ("GPUINST_RANGE", "step", "NVTX_INJECTION64_PATH"),
            ("GPUINST_STACK", "1", "none, python, all"),
            ("GPUINST_EVERY", "0", "from 1"),
            ("GPUINST_FORMAT", "xml", "text, json, nvbit, none"),
            ("INSTR_END", "-1", "not a whole number"),
            ("TOOL_VERBOSE", "very", "give 1 or 0"),
        ] {
            let message = format!("{:#}", parse(&[(name, value)]).unwrap_err());
            assert!(
                message.contains(name) && message.contains(cause) && !message.contains('\n'),
                "{message}"
            );
        }
    }
}
