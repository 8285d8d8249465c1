//! A tool's options, and what it may ask for when it starts.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use anyhow::{anyhow, bail};

use crate::{Counting, Result};

/// An option that a tool declares. `gpuinst tools` lists them.
#[derive(Clone, Copy, Debug)]
pub struct ToolOption {
    pub(crate) name: &'static str,
    pub(crate) default: &'static str,
    pub(crate) help: &'static str,
    check: fn(&str, &str) -> Result<()>,
}

impl ToolOption {
    /// An option for `--set name=VALUE` and `GPUINST_SET_NAME`. Its name is in `lower_case`.
    /// A value that does not parse as a `T` is rejected before the program starts.
    pub const fn new<T: FromStr<Err: Display>>(
        name: &'static str,
        default: &'static str,
        help: &'static str,
    ) -> Self {
        Self { name, default, help, check: |name, value| parse::<T>(name, value).map(drop) }
    }
}

fn parse<T: FromStr<Err: Display>>(name: &str, value: &str) -> Result<T> {
    value.parse().map_err(|problem| anyhow!("option {name} cannot be {value:?}: {problem}"))
}

/// What [`Tool::at_init`](crate::Tool::at_init) gets.
#[derive(Debug)]
pub struct Init {
    values: BTreeMap<&'static str, String>,
    counting: Counting,
    pub(crate) watched: Vec<String>,
}

impl Init {
    /// Fails if `given` names an option that is not `declared`, or has a bad value for one.
    pub(crate) fn new(
        declared: &[ToolOption],
        given: &BTreeMap<String, String>,
        counting: Counting,
    ) -> Result<Self> {
        let mut values: BTreeMap<_, _> =
            declared.iter().map(|option| (option.name, option.default.into())).collect();
        for (name, value) in given {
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
        Ok(Self { values, counting, watched: Vec::new() })
    }

    /// The value of a declared option: what the user set, or else its default.
    pub fn option<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let value = self.values.get(name).ok_or_else(|| anyhow!("the option {name} is not declared"))?;
        parse(name, value)
    }

    /// How the user asked for instructions to be counted.
    pub fn counting(&self) -> Counting {
        self.counting
    }

    /// Has [`Tool::at_driver_call`](crate::Tool::at_driver_call) called for a driver function in
    /// all its versions: `cuMemAlloc` covers `cuMemAlloc_v2`. Other calls cost nothing.
    pub fn watch_driver_call(&mut self, name: &str) {
        self.watched.push(name.into());
    }
}
