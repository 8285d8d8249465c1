//! `gpuinst doctor`: checks what gpuinst depends on, and says how to get what is missing.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use clap::builder::styling::{AnsiColor, Style};
use gpuinst_core::launcher;

#[derive(PartialEq)]
enum Verdict {
    Fine,
    /// Tools run without it.
    Optional,
    Problem,
}

type Finding = (&'static str, Verdict, String);

/// Fails if no tool could run.
pub fn examine(out: &mut impl Write) -> Result<ExitCode> {
    let found = |what, path: Result<PathBuf>, otherwise, consequence: &str| match path {
        Ok(path) => (what, Verdict::Fine, path.display().to_string()),
        Err(error) => (what, otherwise, format!("{error:#}{consequence}")),
    };
    let mut findings = driver_and_gpus();
    findings.push(found(
        "CUPTI",
        launcher::find_cupti(),
        Verdict::Problem,
        "; a program that has loaded one, as PyTorch does, needs none",
    ));
    findings.push(found(
        "nvdisasm",
        launcher::find_nvdisasm(),
        Verdict::Optional,
        "; only NVBit and the full text of instructions need it",
    ));
    findings.push(match launcher::find_nvbit() {
        Ok(version) => ("NVBit", Verdict::Fine, format!("{version} is built in")),
        Err(error) => ("NVBit", Verdict::Optional, format!("{error:#}")),
    });
    // That is on a terminal, unless NO_COLOR or CLICOLOR_FORCE say otherwise.
    let has_colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
    for (what, verdict, text) in &findings {
        let (verdict, colour) = match verdict {
            Verdict::Fine => ("ok", AnsiColor::Green),
            Verdict::Optional => ("optional", AnsiColor::Yellow),
            Verdict::Problem => ("PROBLEM", AnsiColor::Red),
        };
        let style = if has_colour { colour.on_default() } else { Style::new() };
        writeln!(out, "{what:9} {style}{verdict:9}{style:#} {text}")?;
    }
    Ok(if findings.iter().any(|finding| finding.1 == Verdict::Problem) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn driver_and_gpus() -> Vec<Finding> {
    let (version, devices) = match launcher::find_driver() {
        Ok(found) => found,
        Err(error) => {
            let remedy =
                "install NVIDIA's driver, or in a container pass the GPU in (`docker run --gpus all`)";
            return vec![
                ("driver", Verdict::Problem, format!("{error}: {remedy}")),
                (
                    "GPU",
                    Verdict::Problem,
                    "none can be used without the driver; `inspect` and `report` need neither".into(),
                ),
            ];
        }
    };
    let mut findings =
        vec![("driver", Verdict::Fine, format!("supports CUDA {}.{}", version / 1000, version % 1000 / 10))];
    let devices = devices.unwrap_or_else(|error| {
        findings.push((
            "GPU",
            Verdict::Problem,
            format!("{error:#}: check `nvidia-smi` and CUDA_VISIBLE_DEVICES"),
        ));
        Vec::new()
    });
    let has_supported = devices.iter().any(|device| launcher::engines_for(device).is_ok());
    findings.extend(devices.iter().map(|device| match launcher::engines_for(device) {
        Ok(engines) => {
            let launcher::Device { ordinal, name, architecture, .. } = device;
            (
                "GPU",
                Verdict::Fine,
                format!("{ordinal}: {name}, sm_{architecture}, for {}", engines.join(" and ")),
            )
        }
        Err(error) => {
            let verdict = if has_supported { Verdict::Optional } else { Verdict::Problem };
            ("GPU", verdict, format!("{}: programs run unchanged on it: {error}", device.ordinal))
        }
    }));
    findings
}
