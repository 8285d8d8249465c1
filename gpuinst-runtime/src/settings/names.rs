//! Tells our variables from those that only look like ours.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

/// Environment variables by name.
pub type Variables = BTreeMap<String, String>;

const PREFIX: &str = "GPUINST_";

/// What follows the prefix in the variables for users.
const PUBLIC: [&str; 20] = [
    "CACHE",
    "COUNT",
    "CUPTI",
    "DORMANT",
    "ENGINE",
    "ERROR_EXITCODE",
    "EVERY",
    "EXCLUDE_PREDICATED_OFF",
    "FORMAT",
    "KERNEL",
    "LAUNCHES",
    "MORE_TOOLS",
    "OUT",
    "RANGE",
    "SELFTEST",
    "SEQUENCES",
    "SKIP_KERNEL",
    "STACK",
    "STRATEGY",
    "VERIFY",
];
/// How it starts in the tools' own options, and in those that the command, the build and the tests set.
const FAMILIES: [&str; 7] = ["SET_", "RUN_", "REPLAY_", "BUNDLE_", "INSTALLS", "TEST_", "UPDATE_"];

/// Those that are set and start like ours in any case, but that nothing reads.
fn unknown(variables: &Variables) -> impl Iterator<Item = &str> {
    let is_known = |rest: &str| PUBLIC.contains(&rest) || FAMILIES.iter().any(|it| rest.starts_with(it));
    let set = variables.iter().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name.as_str());
    set.filter(move |name| {
        name.to_ascii_uppercase().starts_with(PREFIX) && !name.strip_prefix(PREFIX).is_some_and(is_known)
    })
}

/// Fails for a variable that is a slip away from one of ours. Any other may be the user's own.
pub fn refuse_misspelt(variables: &Variables) -> Result<()> {
    for (name, rest) in unknown(variables).filter_map(|name| Some((name, name.strip_prefix(PREFIX)?))) {
        let slips = PUBLIC.map(|known| (strsim::osa_distance(&rest.to_ascii_uppercase(), known), known));
        let near = slips.into_iter().filter(|&(slips, known)| slips <= if known.len() < 6 { 1 } else { 2 });
        if let Some((_, meant)) = near.min() {
            bail!("there is no variable {name}; a similar one exists: {PREFIX}{meant}");
        }
    }
    Ok(())
}

pub fn remarks(variables: &Variables) -> impl Iterator<Item = String> {
    unknown(variables).map(|name| {
        format!("there is no variable {name}, so it is ignored; `gpuinst run --help` lists the options")
    })
}
