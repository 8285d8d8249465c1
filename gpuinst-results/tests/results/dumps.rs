//! Dumps. `version1.dump` was put together from `docs/replay.md`, without this crate.

use std::fs;
use std::path::Path;

use gpuinst_results::dump::{Dump, Manifest, PIECE_BYTES, Piece, Region, Writer};
use gpuinst_results::{Error, record};

const VERSION_1: &[u8] = include_bytes!("version1.dump");

fn manifest() -> Manifest {
    record!(Manifest {
        command: vec!["./app".into(), "7".into()],
        number: 3,
        mangled: "_Z4fillPi".into(),
        device: "NVIDIA H100".into(),
        architecture: 90,
        grid: [4, 3, 2],
        block: [32, 1, 1],
        shared_bytes: 24,
        cluster: Some([2, 1, 1]),
        cooperative: false,
        stack_bytes: 1024,
        attributes: vec![(8, 49152)],
        arguments: vec![4096_u64.to_le_bytes().into()],
        regions: vec![
            record!(Region { address: 4096, bytes: PIECE_BYTES as u64 + 3 }),
            record!(Region { address: 1 << 32, bytes: 4, variable: Some("scale".into()), constant: true }),
        ],
        caveat: None,
    })
}

/// The sample's memory, whose second piece is `second`.
fn memory(second: &[u8]) -> impl FnMut(Piece, &mut [u8]) -> Result<(), String> {
    move |piece, bytes| {
        match (piece.region.constant, piece.offset) {
            (true, _) => bytes.copy_from_slice(b"same"),
            (false, 0) => bytes.fill(7),
            _ => bytes.copy_from_slice(second),
        }
        Ok(())
    }
}

/// `after` is the second piece of the output.
#[track_caller]
fn assert_is_sample(dump: &Dump, after: &[u8]) {
    assert_eq!((&dump.manifest, &*dump.cubin), (&manifest(), &b"the cubin"[..]));
    let mut seen = [Vec::new(), Vec::new()];
    let gather = |_: Piece, both: [&[u8]; 2]| {
        seen.iter_mut().zip(both).for_each(|(all, piece)| all.extend_from_slice(piece));
        Ok::<_, Error>(())
    };
    dump.for_each_piece(gather).unwrap();
    assert!(seen == [b"abc", after].map(|second| [&vec![7; PIECE_BYTES], second, b"same"].concat()));
}

/// The folder must outlive the dump.
fn open(folder: &Path, bytes: &[u8]) -> Result<Dump, String> {
    fs::write(folder.join("a.dump"), bytes).unwrap();
    Dump::open(&folder.join("a.dump")).map_err(|error| error.to_string())
}

#[test]
fn version_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    assert_is_sample(&open(folder.path(), VERSION_1).unwrap(), b"xbc");
}

#[test]
fn what_is_written_is_read_back_with_or_without_an_output() {
    let folder = tempfile::tempdir().unwrap();
    let [whole, failed, killed] = ["whole", "failed", "killed"].map(|name| folder.path().join(name));
    let create = |path| Writer::create(path, &manifest(), b"the cubin", &mut memory(b"abc"));
    let size = create(&whole).unwrap().finish(Ok(&mut memory(b"xbc"))).unwrap();
    create(&failed).unwrap().finish(Err("it trapped".into())).unwrap();
    drop(create(&killed).unwrap());
    assert!(create(&whole).is_err());
    assert_eq!(size, fs::metadata(&whole).unwrap().len());
    for (path, lack, after) in [
        (whole, None, b"xbc"),
        (failed, Some("it trapped"), b"abc"),
        (killed, Some("the file is cut short"), b"abc"),
    ] {
        let dump = Dump::open(&path).unwrap();
        assert_eq!(dump.lacks_output(), lack);
        assert_is_sample(&dump, after);
    }
}

#[test]
fn memory_that_cannot_be_read_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.dump");
    let error = Writer::create(&path, &manifest(), b"", &mut |_, _| Err("no GPU".into())).unwrap_err();
    assert!(error.to_string().ends_with("no GPU") && !path.exists());
}

#[test]
fn no_damage_gives_other_contents() {
    let folder = tempfile::tempdir().unwrap();
    for at in 0..VERSION_1.len() {
        let mut flipped = VERSION_1.to_vec();
        flipped[at] ^= 1 << (at % 8);
        if let Ok(dump) = open(folder.path(), &flipped) {
            assert_is_sample(&dump, if dump.lacks_output().is_some() { b"abc" } else { b"xbc" });
        }
        match open(folder.path(), &VERSION_1[..at]) {
            Ok(dump) => assert_eq!(dump.lacks_output(), Some("the file is cut short")),
            Err(error) if at < 16 => assert!(error.contains("is not a gpuinst dump"), "{error}"),
            Err(error) => assert!(error.ends_with("is damaged: it is cut short"), "{error}"),
        }
    }
}

#[test]
fn newer_longer_and_contradictory_files_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |bytes: &[u8]| open(folder.path(), bytes).unwrap_err();
    assert!(refusal(b"gpuinstdump\0\x02\0\0\0").ends_with("version 2, which needs a newer gpuinst"));
    assert!(refusal(&[VERSION_1, b"more"].concat()).ends_with("it goes on after its end"));
    let (path, mut manifest) = (folder.path().join("b.dump"), manifest());
    manifest.regions[1].address = 4097;
    Writer::create(&path, &manifest, b"", &mut memory(b"abc")).unwrap();
    assert!(refusal(&fs::read(path).unwrap()).contains("its regions overlap"));
}
