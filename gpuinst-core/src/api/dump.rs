//! Stores a launch, for `gpuinst replay`.

use std::str::FromStr;

use crate::{Error, Init, Result, Starting, settings};

/// Which of the program's memory a dump holds, beside the variables of the kernel's module.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// Each allocation into which an argument, a variable or a word of such an allocation points.
    #[default]
    Pointers,
    /// Every allocation, for a kernel that works out its addresses in another way.
    All,
}

impl FromStr for Reach {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        settings::choice(text, &[("pointers", Self::Pointers), ("all", Self::All)])
    }
}

impl Init {
    /// Lets the tool call [`Starting::dump`]. Without `--out` the dumps go to the folder `gpuinst-out`.
    pub fn allow_dumps(&mut self) {
        self.requests.dumps = true;
        self.track_allocations();
    }
}

impl Starting<'_> {
    /// Has this launch stored in the process's folder, with its memory before and after. It has the GPU to
    /// itself, and the program waits for it. If it cannot be stored it runs unchanged, and the account says why.
    pub fn dump(&mut self, reach: Reach) {
        self.launch.dump = Some(reach);
    }
}
