//! Stores one file as its difference from another.

use std::io::{self, Write};

/// Reaches over two libraries, and is the most that a decoder takes without being told.
const WINDOW_BITS: u32 = 27;

/// A zstd frame that gives `bytes` to whoever has `base`.
pub fn compress(bytes: &[u8], base: &[u8], level: i32) -> io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::with_ref_prefix(Vec::new(), level, base)?;
    encoder.set_pledged_src_size(Some(bytes.len() as u64))?;
    encoder.window_log(WINDOW_BITS)?;
    encoder.long_distance_matching(true)?;
    encoder.write_all(bytes)?;
    encoder.finish()
}
