//! `gpuinst run` and `gpuinst verify`: start the program with the tool injected, and end as the program does.

mod gate;
pub mod profile;

use std::ffi::OsString;
use std::io;
use std::num::NonZeroU8;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;
use gpuinst_core::launcher::ToolLibrary;
use gpuinst_core::launcher::status::{Flag, STATUS_VARIABLE};
use gpuinst_core::launcher::{self, MORE_TOOLS_VARIABLE, NVTX_VARIABLE, Variables};
use libc::{SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use self::gate::Gate;
use crate::tools::{self, ToolSettings};
use crate::{fail, os, say};

const PASSED_ON: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCONT];
/// The statuses that a shell gives for a program that it cannot start.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
#[command(
    after_help = "Each option has a variable too: GPUINST_SKIP_KERNEL for --skip-kernel, GPUINST_SET_NAME for --set."
)]
pub struct Arguments {
    /// A stock tool's name, or the path of a tool's library. With several, as in a,b, each launch is run once for each
    /// tool
    tool: String,
    #[command(flatten)]
    options: Options,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(clap::Args, Default, PartialEq)]
pub struct Options {
    /// The instrumentation engine [default: auto]
    #[arg(long, value_name = "auto|native|nvbit")]
    engine: Option<String>,
    /// Only kernels whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<String>,
    /// Skip kernels whose mangled or demangled name matches
    #[arg(long, value_name = "REGEX")]
    skip_kernel: Option<String>,
    /// Only launches inside an NVTX range whose name matches
    #[arg(long, value_name = "REGEX")]
    range: Option<String>,
    /// Only these launches, numbered from 0; 10..20 excludes 20
    #[arg(long, value_name = "3,10..20", allow_hyphen_values = true)]
    launches: Option<String>,
    /// Only every Nth launch of each kernel, starting with its first
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    every: Option<String>,
    /// Run uninstrumented until `gpuinst attach` or cuProfilerStart switches the tool on
    #[arg(long)]
    dormant: bool,
    /// What is printed for each launch [default: text, and none for verify]
    #[arg(long, value_name = "text|json|nvbit|none")]
    format: Option<String>,
    /// Record the host's call stack for each launch, or only its Python frames
    #[arg(long, value_name = "all|python|none", num_args = 0..=1, default_missing_value = "all")]
    stack: Option<String>,
    /// Store the results in this folder, for `gpuinst report`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit with this status if the tool finds an error, a kernel faults, or a selected launch is not checked
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    error_exitcode: Option<String>,
    #[command(flatten)]
    settings: ToolSettings,
    #[arg(skip)]
    verify: bool,
}

impl Options {
    fn variables(&self) -> Result<Variables> {
        let options = [
            ("GPUINST_ENGINE", &self.engine),
            ("GPUINST_KERNEL", &self.kernel),
            ("GPUINST_SKIP_KERNEL", &self.skip_kernel),
            ("GPUINST_RANGE", &self.range),
            ("GPUINST_STACK", &self.stack),
            ("GPUINST_LAUNCHES", &self.launches),
            ("GPUINST_EVERY", &self.every),
            ("GPUINST_FORMAT", &self.format),
            ("GPUINST_DORMANT", &self.dormant.then(|| "1".into())),
            ("GPUINST_VERIFY", &self.verify.then(|| "1".into())),
        ];
        let mut variables = self.settings.variables()?;
        variables.extend(options.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?))));
        variables.extend(self.out()?.map(|out| ("GPUINST_OUT".into(), out.to_string_lossy().into())));
        Ok(variables)
    }

    /// It is absolute, since the program may change its folder before it starts CUDA.
    fn out(&self) -> Result<Option<PathBuf>> {
        let inherited = std::env::var_os("GPUINST_OUT").filter(|out| !out.is_empty()).map(PathBuf::from);
        let absolute = |out: PathBuf| Ok(std::path::absolute(gpuinst_os::expand_home(&out)?)?);
        self.out.clone().or(inherited).map(absolute).transpose()
    }

    fn error_exitcode(&self) -> Result<Option<NonZeroU8>> {
        let given = self.error_exitcode.clone().or_else(|| std::env::var("GPUINST_ERROR_EXITCODE").ok());
        let parse = |text: String| {
            text.parse().with_context(|| format!("--error-exitcode takes 1 to 255, not {text:?}"))
        };
        given.filter(|text| !text.is_empty()).map(parse).transpose()
    }
}

/// A hint for a usage error, if the command is a `run` without its `--`.
pub fn hint(error: &clap::Error) -> &'static str {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let lacks_it = words.first().is_some_and(|word| ["run", "verify", "profile"].iter().any(|it| word == it))
        && !words.iter().any(|word| word == "--");
    match error.kind() {
        ErrorKind::UnknownArgument | ErrorKind::MissingRequiredArgument if lacks_it => {
            "; the program goes after `--`, as in `gpuinst run opcode_hist -- ./app`"
        }
        _ => "",
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    start(&arguments.tool, &arguments.options, &arguments.command)
}

pub fn verify(mut arguments: Arguments) -> Result<ExitCode> {
    arguments.options.verify = true;
    run(&arguments)
}

/// Runs the program that `words` name under `tools`.
pub fn start(tools: &str, options: &Options, words: &[OsString]) -> Result<ExitCode> {
    execute(tools, options, words).map(Ending::exit)
}

/// How the program has ended.
struct Ending {
    code: ExitCode,
    signal: Option<i32>,
}

impl Ending {
    /// Ends this process in the same way.
    fn exit(self) -> ExitCode {
        self.signal.into_iter().for_each(os::die_of);
        self.code
    }
}

fn execute(tools: &str, options: &Options, words: &[OsString]) -> Result<Ending> {
    let mut later = tools::find_all(tools)?;
    let library = later.remove(0);
    let (mut variables, error_exitcode) = (options.variables()?, options.error_exitcode()?);
    let later = std::env::join_paths(later).context("the path of a later tool must not hold a colon")?;
    variables.insert(MORE_TOOLS_VARIABLE.into(), later.to_string_lossy().into());
    let mut all = launcher::environment();
    match all.get(NVTX_VARIABLE).filter(|other| !launcher::is_for_standby(other.as_ref())) {
        None => drop(variables.insert(NVTX_VARIABLE.into(), library.to_string_lossy().into())),
        Some(other) if other.is_empty() || is_same_file(other.as_ref(), &library) => {}
        Some(other) => say(&format!("launches will have no ranges, because {NVTX_VARIABLE} names {other}")),
    }
    all.extend(variables.clone());
    ToolLibrary::open(&library)?.check(all.clone())?;
    launcher::remarks(&all).iter().for_each(|remark| say(remark));
    let gate = Gate { error_exitcode, verifies: launcher::verifies(&all) };
    let is_tool = |other: &OsString| !other.is_empty() && !launcher::is_for_standby(other);
    if let Some(other) = std::env::var_os("CUDA_INJECTION64_PATH").filter(is_tool) {
        ensure!(
            is_same_file(other.as_ref(), &library)
                && tool_in(other.as_ref()).ok() == Some(tool_in(&library)?),
            "CUDA_INJECTION64_PATH already names {}, and the driver loads one tool",
            other.display()
        );
    }
    variables.get("GPUINST_OUT").map(|out| gpuinst_results::check_writable(out.as_ref())).transpose()?;

    let statuses = temporary_folder()?;
    gate.failing_status()
        .map(|_| Flag::Gate.set(statuses.path()))
        .transpose()
        .context("cannot write a temporary file")?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variables);
    command.env("CUDA_INJECTION64_PATH", library).env(STATUS_VARIABLE, statuses.path());
    command.envs(std::env::current_exe().map(|ours| (gpuinst_os::toolkit::COMMAND_VARIABLE, ours)));
    os::die_with_us(&mut command);
    let wanted = PASSED_ON.into_iter().filter(|&signal| !os::is_ignored(signal)).chain([SIGCHLD]);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(wanted)?;
    let status = match command.spawn() {
        Ok(child) => wait(child, &mut signals)?,
        Err(error) => {
            let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE };
            let code = fail(&format!("cannot start {}: {error}", words[0].display()), status);
            return Ok(Ending { code, signal: None });
        }
    };

    let own = status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8;
    Ok(Ending { code: gate.close(statuses.path(), own).into(), signal: status.signal() })
}

fn temporary_folder() -> Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("gpuinst-").tempdir().context("cannot make a temporary folder")
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().ok() == other.canonicalize().ok()
}

/// The name of the tool that `path` chooses. The stock tools are all in one file.
fn tool_in(path: &Path) -> Result<String> {
    Ok(ToolLibrary::open(&std::path::absolute(path)?)?.describe()?.name)
}

fn wait(mut child: Child, signals: &mut SignalsInfo<WithRawSiginfo>) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // The terminal sends Ctrl-C and Ctrl-\ to the program itself.
        let is_ours = |info: &libc::siginfo_t| {
            info.si_code != libc::SI_KERNEL || ![SIGINT, SIGQUIT].contains(&info.si_signo)
        };
        for info in signals.wait().filter(|info| info.si_signo != SIGCHLD && is_ours(info)) {
            os::send(&child, info.si_signo);
        }
    }
}
