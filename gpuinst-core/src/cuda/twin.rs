//! Loads a kernel once more, in a module that uses the variables of the first.

use anyhow::{Context, Result};
use gpuinst_sass::Cubin;

use super::{Driver, Function, Module};

/// What a program can set: dynamic shared memory, the carve-out, whether clusters may be larger
/// than is portable, their shape, and how they are scheduled.
const SETTABLE: [u32; 7] = [8, 9, 14, 11, 12, 13, 15];

/// The caller fills its `__constant__` variables.
pub fn load(
    driver: &dyn Driver,
    (bytes, cubin): (&[u8], &Cubin),
    kernel: &str,
    address_of: &dyn Fn(&str) -> Option<u64>,
) -> Result<(Module, Function)> {
    let moved = cubin.with_variables_at(&mut |name| address_of(name))?;
    let module = driver.load_module(moved.as_deref().unwrap_or(bytes)).context("its code did not load")?;
    Ok((module, driver.function(module, kernel).context("its code did not load")?))
}

/// Each attribute that a program can set, with its value.
pub fn attributes(driver: &dyn Driver, function: Function) -> super::Result<Vec<(u32, i32)>> {
    SETTABLE.into_iter().map(|attribute| Ok((attribute, driver.attribute(function, attribute)?))).collect()
}

/// Those that the compiler has fixed cannot be set, not even to the value that they have.
pub fn set_attributes(driver: &dyn Driver, function: Function, wanted: &[(u32, i32)]) -> super::Result<()> {
    wanted.iter().try_for_each(|&(attribute, value)| match driver.attribute(function, attribute)? == value {
        true => Ok(()),
        false => driver.set_attribute(function, attribute, value),
    })
}
