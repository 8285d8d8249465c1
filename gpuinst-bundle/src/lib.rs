//! What an installed `gpuinst` carries within itself, since `cargo install` copies nothing but the program.

#![forbid(unsafe_code)]

use std::io::{self, Read};

use xxhash_rust::xxh3::xxh3_128;

/// The stock tools. There are none in a build of the workspace, which has them beside the command.
pub static TOOLS: &[Tool] = include!(concat!(env!("OUT_DIR"), "/tools.rs"));

/// The path and contents of each file that a tool's build needs of this workspace.
pub static SOURCES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// A tool's library, compressed.
pub struct Tool {
    /// The tool's name.
    pub name: &'static str,
    /// The XXH3 digest of the library.
    pub digest: u128,
    /// The libraries are mostly alike, so each is stored as its difference from this one.
    base: &'static [u8],
    difference: &'static [u8],
}

impl Tool {
    /// The bytes of the library.
    pub fn library(&self) -> io::Result<Vec<u8>> {
        let library = expand(self.difference, &expand(self.base, &[])?)?;
        self.is(&library).then_some(library).ok_or_else(|| io::Error::other("its digest is wrong"))
    }

    /// Whether `bytes` are the library.
    pub fn is(&self, bytes: &[u8]) -> bool {
        xxh3_128(bytes) == self.digest
    }
}

fn expand(frame: &[u8], base: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    zstd::Decoder::with_ref_prefix(frame, base)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
#[path = "../build/compress.rs"]
mod compress;

#[cfg(test)]
mod tests {
    use super::compress::compress;
    use super::*;

    #[test]
    fn a_library_is_stored_as_its_difference_and_restored_only_if_intact() {
        let base: Vec<u8> = (0..1u32 << 16).flat_map(|n| xxh3_128(&n.to_le_bytes()).to_le_bytes()).collect();
        let library = [&base[5000..], b"its own code", &base[..5000]].concat();
        let stored = |bytes: &[u8], base: &[u8]| &*compress(bytes, base, 1).unwrap().leak();
        let (digest, difference) = (xxh3_128(&library), stored(&library, &base));
        assert!(difference.len() < 1000, "{} bytes", difference.len());

        let tool = Tool { name: "mine", digest, base: stored(&base, &[]), difference };
        assert!(tool.library().unwrap() == library);
        assert!(Tool { base: stored(&library, &[]), ..tool }.library().is_err());
        assert!(Tool { difference: &difference[..difference.len() - 1], ..tool }.library().is_err());
    }
}
