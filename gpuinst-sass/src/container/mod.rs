//! The files that hold GPU code, from the host library down to a cubin's attribute records.

pub(crate) mod attributes;
pub(crate) mod call_graph;
pub(crate) mod cubin;
pub(crate) mod elf;
pub(crate) mod extract;
pub(crate) mod fatbin;
pub(crate) mod lines;
pub(crate) mod loadable;
pub(crate) mod map;
mod ptx;
pub(crate) mod stored_functions;
mod transplant;
pub(crate) mod variables;

/// The `N` bytes at `at`, if there are that many.
fn bytes_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// The little-endian 32-bit cells of `bytes`.
pub(crate) fn cells(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|cell| u32::from_le_bytes(*cell))
}

/// The reverse of [`cells`].
pub(crate) fn from_cells(cells: impl IntoIterator<Item = u32>) -> Vec<u8> {
    cells.into_iter().flat_map(u32::to_le_bytes).collect()
}
