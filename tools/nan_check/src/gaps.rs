//! What the tool cannot judge. A launch that executes any of it gets a warning, so that "no error" is not an all clear.

use std::collections::BTreeSet;

use gpuinst_core::{Finding, Findings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    UnknownFormat,
    PixelSum,
    MultimemSum,
    /// Known from the code alone, since the warps that have it may lack the registers for a probe.
    TileSum,
    /// Known from the code alone too.
    Product,
}

impl Gap {
    const PROBED: [Self; 3] = [Self::UnknownFormat, Self::PixelSum, Self::MultimemSum];

    /// Those that have their bit in `bits`.
    pub fn among(bits: u32) -> impl Iterator<Item = Self> {
        Self::PROBED.into_iter().filter(move |&gap| bits >> gap as u32 & 1 != 0)
    }

    fn text(self) -> &'static str {
        match self {
            Self::UnknownFormat => "a conversion to 8 bits that is not to e4m3fn, e5m2 or a fnuz format",
            Self::PixelSum => "the sum of an im2col reduction",
            Self::MultimemSum => "the sum of a multimem load",
            Self::Product => "a matrix product of 8 bits or in tensor memory",
            Self::TileSum => "the sum of a bulk reduction in a warp that may have given up registers",
        }
    }
}

/// The gaps that have been reported, with their kernels.
#[derive(Default)]
pub struct Gaps(BTreeSet<(Gap, String)>);

impl Gaps {
    pub fn add(&mut self, gap: Gap, kernel: &str, findings: &Findings) {
        let finding = Finding::warning("not checked").about(format!("{} in {kernel}", gap.text()));
        findings.add(finding.clone(), 1);
        if self.0.insert((gap, kernel.into())) {
            findings.add_outcome(&finding, "an overflow there would not have been reported");
        }
    }
}
