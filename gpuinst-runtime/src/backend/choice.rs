//! Chooses the engine of a process.

use anyhow::{Context, Result};
use gpuinst_nvbit_sys::{BUILT, Built};
use gpuinst_sass::Arch;

use crate::settings::{EngineChoice, SelfTest};

/// How a build comes to have the nvbit engine.
pub const HOW_TO_GET_NVBIT: &str =
    "unpack a release from https://github.com/NVlabs/NVBit, set NVBIT_PATH to its folder, and build again";

#[derive(Debug)]
pub enum Chosen {
    Native,
    Nvbit(&'static Built),
}

/// What to do about a GPU that the native engine does not support.
pub fn nvbit_advice() -> String {
    match BUILT {
        Some(_) => "choose --engine nvbit".into(),
        None => format!("for the nvbit engine, {HOW_TO_GET_NVBIT}"),
    }
}

/// `architectures` gives those of the GPUs, if they are known. `passes` tells whether all that need the self-test
/// pass it. They are only asked where there is a choice.
pub fn choose(
    (wanted, self_test): (EngineChoice, SelfTest),
    nvbit: Option<&'static Built>,
    architectures: impl FnOnce() -> Option<Vec<u32>>,
    passes: impl FnOnce() -> bool,
) -> Result<Chosen> {
    // A process has one engine, so it must be one that serves each GPU.
    let needs_nvbit = || {
        let all = architectures().unwrap_or_default();
        all.iter().any(|&each| Arch::of(each).is_none())
            || all.iter().any(|&each| self_test.applies_to(each)) && !passes()
    };
    Ok(match (wanted, nvbit) {
        (EngineChoice::Nvbit, _) => Chosen::Nvbit(
            nvbit.with_context(|| format!("this build has no nvbit engine: {HOW_TO_GET_NVBIT}"))?,
        ),
        (EngineChoice::Auto, Some(built)) if needs_nvbit() => Chosen::Nvbit(built),
        _ => Chosen::Native,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    static NVBIT: Built = Built { version: "1", bridge: &[], counter: &[], architectures: &[80, 90] };

    /// The self-test fails on sm_80, and passes on any other.
    fn is_native(wanted: EngineChoice, has_nvbit: bool, architectures: &[u32]) -> Result<bool> {
        Ok(matches!(
            choose(
                (wanted, SelfTest::Untried),
                has_nvbit.then_some(&NVBIT),
                || Some(architectures.into()),
                || !architectures.contains(&80)
            )?,
            Chosen::Native
        ))
    }

    #[test]
    fn auto_takes_nvbit_only_for_a_gpu_that_needs_it() {
        assert!(is_native(EngineChoice::Auto, true, &[90, 90]).unwrap());
        assert!(is_native(EngineChoice::Auto, true, &[90, 86]).unwrap());
        assert!(!is_native(EngineChoice::Auto, true, &[90, 80]).unwrap());
        assert!(!is_native(EngineChoice::Auto, true, &[90, 70]).unwrap());
        assert!(is_native(EngineChoice::Auto, false, &[80]).unwrap());
        assert!(is_native(EngineChoice::Native, true, &[80]).unwrap());
    }

    #[test]
    fn nvbit_is_taken_when_asked_for_or_said_to_be_missing() {
        assert!(!is_native(EngineChoice::Nvbit, true, &[90]).unwrap());
        assert!(is_native(EngineChoice::Nvbit, false, &[90]).unwrap_err().to_string().contains("NVBIT_PATH"));
    }
}
