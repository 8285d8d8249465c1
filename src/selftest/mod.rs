//! `gpuinst selftest`: runs each kind of added code on the GPUs, and compares results and counts with known values.

mod cases;
mod child;
mod code;
mod faults;
mod kernels;

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use gpuinst_core::launcher::verdict::{Failures, Part, Verdict};
use gpuinst_core::launcher::{self, BUILD_ID, Device};
use gpuinst_cuda::{Driver, LibCuda};
use gpuinst_sass::Arch;

use self::child::Tester;
use self::code::Code;
use self::faults::Fault;

/// For the driver to start, and for each part. On a GPU that does nothing else, a part takes a fraction of a second.
const TO_START: Duration = Duration::from_secs(120);
const FOR_A_PART: Duration = Duration::from_secs(10);
/// The child's line when it has started, and for each part that passes.
const FINE: &str = "ok";

#[derive(clap::Args)]
pub struct Arguments {
    /// Test only the GPU with this number, as `gpuinst doctor` shows it
    #[arg(long, value_name = "NUMBER")]
    device: Option<u32>,
    /// Put a fault into the rewritten code, and store no verdict
    #[arg(long, hide = true)]
    plant: Option<Fault>,
    /// Answer a tool's library of this build, in JSON
    #[arg(long, hide = true)]
    for_build: Option<String>,
    /// Answer with the GPUs
    #[arg(long, hide = true, requires = "for_build")]
    list: bool,
    /// Be the child, and start with the part that has this index
    #[arg(long, hide = true, requires = "device")]
    child: Option<usize>,
    #[arg(long, hide = true, requires = "child")]
    without_probes: bool,
}

/// The exit status is 1 if a part fails.
pub fn selftest(out: &mut impl Write, arguments: &Arguments) -> Result<ExitCode> {
    ensure!(
        arguments.for_build.as_ref().is_none_or(|build| build == BUILD_ID),
        "the command is from the build {BUILD_ID} of gpuinst, and the tool from another"
    );
    let driver = &*Box::leak(Box::new(LibCuda::load()?));
    let mut devices = driver.devices().context("there is no GPU to test")?;
    if arguments.list {
        return Ok(serde_json::to_writer(out, &devices).map(|()| ExitCode::SUCCESS)?);
    }
    if let Some(ordinal) = arguments.device {
        devices.retain(|device| device.ordinal == ordinal);
        ensure!(
            !devices.is_empty(),
            "there is no GPU with the number {ordinal}; `gpuinst doctor` lists them"
        );
    }
    let is_portable = launcher::wants_portable_sequences()?;
    let (mut tested, mut has_failed) = (Vec::new(), false);
    for device in &devices {
        let Device { ordinal, name, architecture, .. } = device;
        let Some(arch) = Arch::of(*architecture).filter(|_| !tested.contains(&name)) else { continue };
        let code = Code::new(arch, is_portable)?;
        if let Some(first) = arguments.child {
            return be_child(
                out,
                &Tester::new(driver, device, &code, arguments.plant)?,
                &code,
                first,
                arguments,
            );
        }
        let verdict = Verdict::new(device, BUILD_ID, supervise(device, &code.parts(), arguments.plant)?);
        if arguments.for_build.is_some() {
            return Ok(serde_json::to_writer(out, &verdict.failures).map(|()| ExitCode::SUCCESS)?);
        }
        writeln!(out, "{ordinal}: {name}, sm_{architecture}")?;
        for (part, failure) in &verdict.failures {
            let outcome = failure.as_ref().map_or(FINE.into(), |failure| format!("FAILED: {failure}"));
            writeln!(out, "  {:13} {outcome}", part.to_string())?;
        }
        if arguments.plant.is_none() {
            let path = verdict.store().context("cannot store the verdict")?;
            let request = if verdict.is_perfect() { "The verdict is in" } else { "Please send us" };
            writeln!(out, "{request} {}", path.display())?;
        }
        tested.push(name);
        has_failed |= !verdict.is_perfect();
    }
    ensure!(!tested.is_empty(), "the native engine supports only {}, and no GPU here is one", Arch::names());
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Prints a line when it has started, and one for each part until one fails.
fn be_child(
    out: &mut impl Write,
    tester: &Tester,
    code: &Code,
    first: usize,
    arguments: &Arguments,
) -> Result<ExitCode> {
    let outcomes =
        code.parts().into_iter().skip(first).map(|part| tester.test(part, !arguments.without_probes));
    for outcome in [Ok(())].into_iter().chain(outcomes) {
        writeln!(out, "{}", outcome.as_ref().map_or_else(|error| format!("{error:#}"), |()| FINE.into()))?;
        out.flush()?;
        if outcome.is_err() {
            break;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Has children run all the `parts`, with a new one after each failure. It fails only if one cannot start.
fn supervise(device: &Device, parts: &[Part], fault: Option<Fault>) -> Result<Failures> {
    let mut failures = Failures::new();
    let has_failed = |failures: &Failures, part| failures.get(&part).is_some_and(Option::is_some);
    // No kernel is rewritten without counters.
    while failures.len() < parts.len() && !has_failed(&failures, Part::Counters) {
        let mut command = Command::new(env::current_exe()?);
        command.args([
            "selftest",
            "--device",
            &device.ordinal.to_string(),
            "--child",
            &failures.len().to_string(),
        ]);
        command.args(has_failed(&failures, Part::Probes).then_some("--without-probes"));
        command
            .args(fault.and_then(|it| it.to_possible_value()).map(|it| format!("--plant={}", it.get_name())));
        let (reader, writer) = std::io::pipe()?;
        command
            .env_remove("CUDA_INJECTION64_PATH")
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        let mut child = command.spawn().context("cannot start a child")?;
        drop(command);
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(reader).lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        let next = |limit| match lines.recv_timeout(limit) {
            Ok(line) if line == FINE => Ok(()),
            Ok(line) => bail!("{}", line.trim_start_matches("gpuinst: ")),
            Err(RecvTimeoutError::Timeout) => Err(anyhow!("it did not end within {} s", limit.as_secs())),
            Err(RecvTimeoutError::Disconnected) => bail!("its process died"),
        };
        let started = next(TO_START);
        for &part in parts[failures.len()..].iter().filter(|_| started.is_ok()) {
            failures.insert(part, next(FOR_A_PART).err().map(|error| error.to_string()));
            if has_failed(&failures, part) {
                break;
            }
        }
        child.kill()?;
        child.wait()?;
        started.with_context(|| format!("the test cannot start on {}", device.name))?;
    }
    Ok(failures)
}
