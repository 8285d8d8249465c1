//! What a checker cannot see in a program's kernels. It is no finding, and is listed when the process ends.

use std::collections::{BTreeMap, HashMap};

use gpuinst_core::{Function, Launch, Output, Result};
use parking_lot::Mutex;

#[derive(Default)]
pub struct NotModelled {
    /// By the mangled name of each kernel that has any.
    of_kernels: Mutex<HashMap<String, Vec<&'static str>>>,
    launches: Mutex<BTreeMap<&'static str, u64>>,
}

impl NotModelled {
    /// They hold for each of its launches.
    pub fn note(&self, kernel: &Function, gaps: Vec<&'static str>) {
        if !gaps.is_empty() {
            self.of_kernels.lock().insert(kernel.mangled_name().into(), gaps);
        }
    }

    /// Counts the launch for the gaps of its kernel, and for `more`.
    pub fn count(&self, launch: &Launch, more: impl IntoIterator<Item = &'static str>) {
        let mut gaps = self.of_kernels.lock().get(launch.mangled_name()).cloned().unwrap_or_default();
        gaps.extend(more);
        gaps.sort_unstable();
        gaps.dedup();
        gaps.into_iter().for_each(|gap| *self.launches.lock().entry(gap).or_default() += 1);
    }

    pub fn report(&self, out: &mut Output) -> Result<()> {
        let gaps = std::mem::take(&mut *self.launches.lock());
        if gaps.is_empty() {
            return Ok(());
        }
        let rows = gaps.into_iter().map(|(gap, launches)| vec![gap.into(), launches.into()]);
        out.table("not_modelled", &["what"], &["launches"], rows)
    }
}
